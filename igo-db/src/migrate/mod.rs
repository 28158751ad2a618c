//! Migrations from a folder of SQL files. The history table has refinery's format, but igo runs the
//! files itself.

mod folder;
mod history;
mod script;
mod status;

use std::{path::Path, time::Duration};

use igo_core::{
    Result,
    anyhow::{Context, anyhow, ensure},
};
use tokio::time::sleep;
use tokio_postgres::Client;

pub(crate) use self::status::print_status;
use self::{folder::File, history::History, script::Script};
use crate::{Connection, Db, error::explain};

/// The advisory lock that every igo release takes around its migrations: "igo_migr" in ASCII.
const LOCK: i64 = 0x6967_6f5f_6d69_6772;
const LOCK_POLL: Duration = Duration::from_millis(100);
/// The number of polls between two log lines about waiting for the lock.
const POLLS_PER_LINE: u32 = 100;

impl Db {
    /// Applies the files in `folder` that have not been applied yet, and returns their names.
    ///
    /// Files are named like `V1__create_notes.sql`. Each runs in a transaction, unless its first
    /// line is `-- no-transaction`, and is recorded in the table `refinery_schema_history`.
    /// Instances that migrate at the same time take turns. Versions that only a newer release knows
    /// are left alone, so that an older one can still start.
    ///
    /// # Errors
    ///
    /// A file that is misnamed, was edited after it was applied, is numbered below an applied one or
    /// cannot run as it is written is refused before anything runs. When a statement fails, the
    /// error names its file and line, and the files before that one stay applied.
    pub async fn migrate(&self, folder: impl AsRef<Path>) -> Result<Vec<String>> {
        let folder = folder.as_ref();
        let applied = Box::pin(async { self.apply(&folder::read(folder)?).await }).await;
        applied.with_context(|| format!("{} cannot apply {}", self.label(), folder.display()))
    }

    async fn apply(&self, files: &[File]) -> Result<Vec<String>> {
        /// Closes the connection instead of returning it to the pool, because a migration can leave
        /// any state on its session. Closing also releases the lock.
        struct DiscardOnDrop(Option<Connection>);

        impl Drop for DiscardOnDrop {
            fn drop(&mut self) {
                self.0.take().into_iter().for_each(Connection::discard);
            }
        }

        // The lock is released when the connection is dropped, whether it is reset or closed.
        let connection = self.connection().await?;
        self.acquire_lock(&connection).await.map_err(|error| anyhow!(explain(&error)))?;
        let mut history = History::read(&connection).await?;
        let scripts = pending(files, &history)?;
        if scripts.is_empty() {
            return Ok(Vec::new());
        }

        let (mut used, mut names) = (DiscardOnDrop(None), Vec::new());
        let connection = used.0.insert(connection);
        for script in scripts {
            let name = script.file.migration.to_string();
            tracing::info!(target: "igo", "{} is applying {name}", self.label());
            script.apply(connection, &mut history).await?;
            tracing::info!(target: "igo", "{} applied {name}", self.label());
            names.push(name);
        }
        Ok(names)
    }

    /// Polls until it has the migration lock. A blocking lock statement would run into the server's
    /// `statement_timeout`. It could also deadlock, because the other instance's
    /// `create index concurrently` would wait for that statement.
    async fn acquire_lock(&self, client: &Client) -> Result<(), tokio_postgres::Error> {
        let (try_lock, mut polls) = (format!("SELECT pg_try_advisory_lock({LOCK})"), 0);
        while !client.query_typed_one(&try_lock, &[]).await?.get::<_, bool>(0) {
            if polls % POLLS_PER_LINE == 0 {
                let label = self.label();
                tracing::info!(target: "igo", "{label} is waiting for another instance to migrate");
            }
            polls += 1;
            sleep(LOCK_POLL).await;
        }
        Ok(())
    }
}

/// One checksum for each file, which covers its number, its name and its text.
pub(crate) fn checksums(folder: &Path) -> Result<Vec<u64>> {
    Ok(folder::read(folder)?.iter().map(|file| file.migration.checksum()).collect())
}

/// Returns the files to apply, or an error for the first problem that prevents the whole run.
fn pending<'a>(files: &'a [File], history: &History) -> Result<Vec<Script<'a>>> {
    let newest = history.applied.last().map_or(-1, |applied| applied.version);
    let mut scripts = Vec::new();
    for file @ File { name, migration } in files {
        match history.applied.iter().find(|applied| applied.version == migration.version()) {
            Some(applied) => ensure!(
                // A file that is still empty in this release may have been filled in and applied by
                // a newer one.
                applied.matches_migration(migration)
                    || Script::parse(file).is_ok_and(|script| script.is_empty()),
                "{name} was edited or renamed after it was applied as V{}__{}: put it back as it \
                 was, and make the change in a new file",
                applied.version,
                applied.name
            ),
            None => {
                ensure!(
                    migration.version() > newest,
                    "{name} is older than V{newest}, which has been applied: give it a higher number"
                );
                scripts.push(Script::parse(file)?);
            }
        }
    }
    // Empty files at the end stay pending. If one were recorded, adding its statements later would
    // count as editing an applied migration.
    while let Some(empty) = scripts.pop_if(|script| script.is_empty()) {
        tracing::info!(target: "igo", "{} has no statement yet, and stays pending", empty.file.name);
    }
    Ok(scripts)
}
