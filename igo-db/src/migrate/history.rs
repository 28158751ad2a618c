//! The table of applied migrations, in refinery's format.

use igo_core::{
    Result,
    anyhow::{Context, anyhow},
};
use refinery_core::Migration;
use tokio_postgres::{Client, Error, Row, types::Type};

use crate::error::explain;

const TABLE: &str = "refinery_schema_history";
const COLUMNS: &str = "version, name, applied_on, checksum";

pub(super) struct History {
    /// The table's schema-qualified name, so that a migration that sets `search_path` cannot change
    /// which table is used.
    table: String,
    exists: bool,
    pub(super) applied: Vec<Applied>,
}

pub(super) struct Applied {
    pub(super) version: i32,
    pub(super) name: String,
    pub(super) applied_on: String,
    checksum: String,
}

impl Applied {
    fn from_row(row: &Row) -> Result<Self, Error> {
        let text = |column| row.try_get::<_, Option<String>>(column).map(Option::unwrap_or_default);
        Ok(Self {
            version: row.try_get("version")?,
            name: text("name")?,
            applied_on: text("applied_on")?,
            checksum: text("checksum")?,
        })
    }

    /// Whether this row records exactly `migration`. The checksum covers the version, the name and
    /// the text.
    pub(super) fn matches_migration(&self, migration: &Migration) -> bool {
        self.checksum == migration.checksum().to_string()
    }
}

impl History {
    /// Reads the history without creating the table, so that a database user who may not create
    /// tables can still start the app when no migration is pending.
    pub(super) async fn read(client: &Client) -> Result<Self> {
        let failed = |error| anyhow!("cannot read {TABLE}: {}", explain(&error));
        let name = format!("quote_ident(current_schema()) || '.{TABLE}'");
        let locate = format!("SELECT {name}, to_regclass({name}) IS NOT NULL");
        let found = client.query_typed_one(&locate, &[]).await.map_err(failed)?;
        let table: Option<String> = found.get(0);
        let table = table.context(
            "cannot create the history table, since no schema on the search_path exists",
        )?;
        let mut history = Self { table, exists: found.get(1), applied: Vec::new() };
        if history.exists {
            let select = format!("SELECT {COLUMNS} FROM {} ORDER BY version", history.table);
            for row in client.query_typed(&select, &[]).await.map_err(failed)? {
                history.applied.push(Applied::from_row(&row).map_err(failed)?);
            }
        }
        Ok(history)
    }

    pub(super) fn find(&self, version: i32) -> Option<&Applied> {
        self.applied.iter().find(|applied| applied.version == version)
    }

    /// The highest version that had been applied when the history was read.
    pub(super) fn newest(&self) -> Option<i32> {
        self.applied.last().map(|applied| applied.version)
    }

    /// Call this once a transaction that has created the table is committed.
    pub(super) fn note_that_table_exists(&mut self) {
        self.exists = true;
    }

    /// Creates the table if it is missing. For a file that runs in a transaction, this is called
    /// after the file's statements, because a database dump may create the table itself.
    pub(super) async fn create_table(&self, client: &Client) -> Result<(), Error> {
        if self.exists {
            return Ok(());
        }
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {} (version int4 PRIMARY KEY, name VARCHAR(255), \
             applied_on VARCHAR(255), checksum VARCHAR(255))",
            self.table
        );
        client.batch_execute(&create).await
    }

    pub(super) async fn record(&self, client: &Client, file: &Migration) -> Result<(), Error> {
        const NOW: &str =
            r#"to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"#;
        self.create_table(client).await?;
        let insert = format!("INSERT INTO {} ({COLUMNS}) VALUES ($1, $2, {NOW}, $3)", self.table);
        let checksum = file.checksum().to_string();
        client
            .execute_typed(
                &insert,
                &[
                    (&file.version(), Type::INT4),
                    (&file.name(), Type::TEXT),
                    (&checksum, Type::TEXT),
                ],
            )
            .await?;
        Ok(())
    }
}
