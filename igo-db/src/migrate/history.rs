//! The table of applied migrations, in refinery's format.

use igo_core::{
    Result,
    anyhow::{Context, anyhow},
};
use refinery_core::Migration;
use tokio_postgres::{Client, Error, types::Type};

use crate::error::explain;

const TABLE: &str = "refinery_schema_history";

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
            let columns = "version, name, applied_on, checksum";
            let select = format!("SELECT {columns} FROM {} ORDER BY version", history.table);
            for row in client.query_typed(&select, &[]).await.map_err(failed)? {
                let text = |column| {
                    row.try_get::<_, Option<String>>(column).map(Option::unwrap_or_default)
                };
                let (version, name) = (row.try_get(0)?, text(1)?);
                history.applied.push(Applied {
                    version,
                    name,
                    applied_on: text(2)?,
                    checksum: text(3)?,
                });
            }
        }
        Ok(history)
    }

    /// Creates the table if it is missing. For a file that runs in a transaction, this is called
    /// after the file's statements, because a database dump may create the table itself.
    pub(super) async fn create(&mut self, client: &Client) -> Result<(), Error> {
        if !self.exists {
            let text = "VARCHAR(255)";
            let columns = format!(
                "version int4 PRIMARY KEY, name {text}, applied_on {text}, checksum {text}"
            );
            client
                .batch_execute(&format!("CREATE TABLE IF NOT EXISTS {} ({columns})", self.table))
                .await?;
            self.exists = true;
        }
        Ok(())
    }

    pub(super) async fn record(&mut self, client: &Client, file: &Migration) -> Result<(), Error> {
        self.create(client).await?;
        let now =
            r#"to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')"#;
        let columns = "version, name, applied_on, checksum";
        let insert = format!("INSERT INTO {} ({columns}) VALUES ($1, $2, {now}, $3)", self.table);
        let (version, name, checksum) = (file.version(), file.name(), file.checksum().to_string());
        let row =
            [(&version as _, Type::INT4), (&name as _, Type::TEXT), (&checksum as _, Type::TEXT)];
        client.execute_typed(&insert, &row).await.map(drop)
    }
}
