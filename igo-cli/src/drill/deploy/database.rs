//! The drill's own view of the temporary database, through `psql`.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::{self, JoinHandle},
    time::Instant,
};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    drill::{balancer::Release, timeline::Life},
    launch::{group::Group, output::output_of},
    local::{self, TemporaryServers},
};

const READ_EVERY_TABLE: &str = "
    do $$ declare name regclass; begin
        for name in select oid from pg_class
            where relkind in ('r', 'p', 'm') and relispopulated and relpersistence <> 't'
                and relnamespace not in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
        loop
            execute format('select from %s limit 1', name);
        end loop;
    end $$";
const READER_SECONDS: u8 = 3;

pub(super) struct Database {
    psql: PathBuf,
    url: String,
}

/// A transaction that has read every table, as a report might have, and stays open for a while.
pub(super) struct Reader(JoinHandle<Result<Life>>);

/// The name by which the database knows the sessions of a release.
pub(super) fn application_name(release: Release) -> &'static str {
    match release {
        Release::Old => "igo-drill-old",
        Release::New => "igo-drill-new",
    }
}

impl Database {
    pub(super) fn on(servers: &TemporaryServers) -> Result<Option<Self>> {
        // Jobs that `--data` enqueues then count as the old release's.
        let Some(url) = servers.database_url(application_name(Release::Old)) else {
            return Ok(None);
        };
        Ok(Some(Self { psql: local::psql()?, url }))
    }

    pub(super) fn load(&self, file: &Path) -> Result<()> {
        let loaded = output_of(self.psql().arg("--file").arg(file));
        loaded.with_context(|| format!("cannot load {}", file.display()))?;
        self.execute("analyze")
    }

    /// The newest migration that has been applied, or 0.
    pub(super) fn version(&self) -> Result<i32> {
        #[derive(Deserialize)]
        struct Applied {
            version: i32,
        }

        if !self.has("refinery_schema_history")? {
            return Ok(0);
        }
        let applied: Vec<Applied> = self.rows("select version from refinery_schema_history")?;
        Ok(applied.iter().map(|applied| applied.version).max().unwrap_or(0))
    }

    /// Returns once the reader holds its locks.
    pub(super) fn begin_reading(&self) -> Result<Reader> {
        let began = Instant::now();
        let mut psql = self.psql();
        let sleep = format!("select pg_sleep({READER_SECONDS})");
        for statement in ["begin", READ_EVERY_TABLE, "select 'reading'", &sleep, "commit"] {
            psql.args(["--command", statement]);
        }
        let mut psql = Group::spawn(psql.stdout(Stdio::piped())).context("cannot run psql")?;
        let mut output = BufReader::new(psql.stdout.take().expect("piped above")).lines();
        output.next().context("cannot read the tables")??;
        Ok(Reader(thread::Builder::new().spawn(move || {
            output.for_each(drop);
            psql.wait()?;
            Ok(Life::until_now("a reader", "running", began))
        })?))
    }

    pub(super) fn has(&self, table: &str) -> Result<bool> {
        let query = format!("select to_regclass('{table}') is not null");
        Ok(output_of(self.psql().args(["--command", &query]))? == "t")
    }

    pub(super) fn execute(&self, statements: &str) -> Result<()> {
        output_of(self.psql().args(["--command", statements]))?;
        Ok(())
    }

    /// Runs one statement that returns rows.
    pub(super) fn rows<T: DeserializeOwned>(&self, statement: &str) -> Result<Vec<T>> {
        let query = format!(
            "with found as ({statement}) select coalesce(json_agg(found), '[]') from found"
        );
        Ok(serde_json::from_str(&output_of(self.psql().args(["--command", &query]))?)?)
    }

    fn psql(&self) -> Command {
        let mut psql = local::client(&self.psql);
        psql.args(["-XAtq", "--variable=ON_ERROR_STOP=1", "--dbname", &self.url]);
        psql.env("PGCLIENTENCODING", "UTF8").stdin(Stdio::null());
        psql
    }
}

impl Reader {
    pub(super) fn wait(self) -> Result<Life> {
        self.0.join().map_err(|_| anyhow!("the reader's thread has panicked"))?
    }
}
