//! Applies the pending files of a folder, in turn with other instances.

use std::{path::Path, time::Duration};

use igo_core::{__private::PoolInternals, Result, anyhow::Context};
use tokio::time::sleep;
use tokio_postgres::Client;

use super::{
    check,
    folder::{self, File},
    history::History,
    installer::Installer,
    pending::pending,
    runner::Runner,
    script::Script,
    snapshot::Snapshots,
};
use crate::{Db, error::explained};

/// The advisory lock that every igo release takes around its migrations: "igo_migr" in ASCII.
const LOCK: i64 = 0x6967_6f5f_6d69_6772;
const LOCK_POLL: Duration = Duration::from_millis(100);
/// The number of polls between two log lines about waiting for the lock.
const POLLS_PER_LINE: u32 = 100;

impl Db {
    /// Applies the files in `folder` that have not been applied yet, and returns their names.
    ///
    /// Files are named like `V1__create_notes.sql`. Each runs in a transaction, unless its first
    /// line is `-- no-transaction`, and is recorded in the table `refinery_schema_history`. A
    /// `COMMIT` inside a file commits. Instances that migrate at the same time take turns. Versions
    /// that only a newer release knows are left alone, so that an older one can still start.
    ///
    /// A statement waits for a lock no longer than `migrate_lock_timeout`, since the service's
    /// queries wait behind it. Its transaction is then rolled back, and tried again after a pause.
    ///
    /// # Errors
    ///
    /// A file that is misnamed, was edited after it was applied, is numbered below an applied one or
    /// cannot run as it is written is refused before anything runs. When a statement fails, the
    /// error names its file and line, and says how much of the file stays. The files before that one
    /// stay applied.
    pub async fn migrate(&self, folder: impl AsRef<Path>) -> Result<Vec<String>> {
        self.migrate_beside(None, folder.as_ref()).await
    }

    /// Like [`migrate`](Self::migrate), for files that may use what `installer` has installed.
    pub(crate) async fn migrate_beside(
        &self,
        installer: Option<&dyn Installer>,
        folder: &Path,
    ) -> Result<Vec<String>> {
        let applying = async { self.apply_pending(&folder::read(folder)?, installer).await };
        let applied = Box::pin(applying).await;
        applied.with_context(|| format!("{} cannot apply {}", self.label(), folder.display()))
    }

    async fn apply_pending(
        &self,
        files: &[File],
        installer: Option<&dyn Installer>,
    ) -> Result<Vec<String>> {
        // The lock is released when the connection is dropped, whether it is reset or closed.
        let connection = self.connection().await?;
        self.take_turn(&connection).await?;
        let history = History::read(&connection).await?;
        let snapshots = Snapshots::of(self);
        let scripts = pending(files, &history).map_err(|error| snapshots.add_advice(error))?;
        if scripts.is_empty() {
            return Ok(Vec::new());
        }
        if self.pool.manager().is_development
            && let Some(newest) = history.newest()
        {
            check::warn_of_findings(self, files, newest, installer).await;
        }
        // A migration can leave any state on its session.
        let connection = connection.for_one_use();
        self.apply_scripts(&scripts, &connection, history, &snapshots).await
    }

    async fn apply_scripts(
        &self,
        scripts: &[Script<'_>],
        client: &Client,
        history: History,
        snapshots: &Snapshots,
    ) -> Result<Vec<String>> {
        let mut runner = Runner::new(self, client, history).await?;
        let mut names = Vec::new();
        for (index, script) in scripts.iter().enumerate() {
            let name = script.file.migration.to_string();
            tracing::info!(target: "igo", "{} is applying {name}", self.label());
            snapshots.take_before(script.file, scripts.len() - index).await;
            if let Err(failure) = runner.apply(script).await {
                if failure.has_left_nothing() {
                    snapshots.discard(script.file).await;
                }
                return Err(failure.into());
            }
            tracing::info!(target: "igo", "{} applied {name}", self.label());
            names.push(name);
        }
        Ok(names)
    }

    /// Polls until it has the migration lock. A blocking lock statement would run into the server's
    /// `statement_timeout`. It could also deadlock, because the other instance's
    /// `create index concurrently` would wait for that statement.
    async fn take_turn(&self, client: &Client) -> Result {
        let try_lock = format!("SELECT pg_try_advisory_lock({LOCK})");
        let mut polls = 0;
        loop {
            let row = client.query_typed_one(&try_lock, &[]).await.map_err(explained)?;
            if row.get(0) {
                return Ok(());
            }
            if polls % POLLS_PER_LINE == 0 {
                let label = self.label();
                tracing::info!(target: "igo", "{label} is waiting for another instance to migrate");
            }
            polls += 1;
            sleep(LOCK_POLL).await;
        }
    }
}
