//! Migrations from a folder of SQL files, applied by refinery.

use std::{fs, path::Path, time::Duration};

use igo_core::{
    Result,
    anyhow::{Context, bail},
};
use refinery_core::{Migration, Runner};

use crate::Db;

/// The advisory lock that every igo release takes around its migrations: "igo_migr" in ASCII.
const LOCK: i64 = 0x6967_6f5f_6d69_6772;

impl Db {
    /// Applies the files in `folder` that have not been applied yet, and gives their names.
    ///
    /// Files are named like `V1__create_notes.sql`. Each runs in a transaction, and is recorded in
    /// the table `refinery_schema_history`. Instances that migrate at the same time take turns. A
    /// file that was edited after it was applied is an error. Versions that only a newer release
    /// knows are left alone, so that an older one can still start.
    pub async fn migrate(&self, folder: impl AsRef<Path>) -> Result<Vec<String>> {
        let folder = folder.as_ref();
        let applied = async { self.apply(read(folder)?).await }.await;
        applied.with_context(|| format!("{} cannot apply {}", self.label(), folder.display()))
    }

    async fn apply(&self, migrations: Vec<Migration>) -> Result<Vec<String>> {
        // Giving the connection back, in whatever way, releases the lock.
        let mut connection = self.connection().await?;
        let try_lock = format!("SELECT pg_try_advisory_lock({LOCK})");
        // Polled, since a statement that waits would run into the server's `statement_timeout`.
        while !connection.query_typed_one(&try_lock, &[]).await?.get::<_, bool>(0) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }

        let runner = Runner::new(&migrations).set_abort_missing(false);
        let report = runner.run_async(&mut *connection).await?;
        // Told not to mind unknown versions, refinery also passes over a file that comes too late.
        let recorded = runner.get_applied_migrations_async(&mut *connection).await?;
        let is_recorded =
            |file: &&Migration| recorded.iter().any(|old| old.version() == file.version());
        if let Some(late) = migrations.iter().find(|file| !is_recorded(file)) {
            bail!(
                "{late} is older than a migration that has been applied: give it a higher number"
            );
        }
        let names: Vec<_> = report.applied_migrations().iter().map(Migration::to_string).collect();
        names
            .iter()
            .for_each(|name| tracing::info!(target: "igo", "{} applied {name}", self.label()));
        Ok(names)
    }
}

/// Unlike refinery's own loader, this refuses a misnamed file instead of passing over it.
fn read(folder: &Path) -> Result<Vec<Migration>> {
    let mut migrations: Vec<Migration> = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(stem) = name.strip_suffix(".sql").filter(|_| !name.starts_with('.')) else {
            continue;
        };
        let sql =
            fs::read_to_string(entry.path()).with_context(|| format!("cannot read {name}"))?;
        // The text is checksummed, and must not depend on who checked it out.
        let sql = sql.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let migration = Migration::unapplied(stem, &sql).ok().filter(|_| stem.starts_with('V'));
        let migration =
            migration.with_context(|| format!("{name} must be named like V1__create_notes.sql"))?;
        if let Some(twin) = migrations.iter().find(|other| other.version() == migration.version()) {
            bail!("{twin} and {migration} have the same number");
        }
        migrations.push(migration);
    }
    Ok(migrations)
}
