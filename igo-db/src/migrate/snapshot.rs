//! Has the `igo` command save its local database before each file, for `igo db undo`.

use std::{
    env,
    ffi::OsString,
    process::{Command, Stdio},
};

use igo_core::{
    __private::PoolInternals,
    Error, Result,
    anyhow::{anyhow, ensure},
};
use tokio::task::spawn_blocking;

use super::{folder::File, pending::Edited};
use crate::{Db, session::LOCAL_PROGRAM};

/// The URL of the server that the `igo` command has started.
const SERVER: &str = "IGO_LOCAL_DB";
/// Of a long run of files only the last ones get a snapshot, since each takes a moment.
const MOST_IN_ONE_RUN: usize = 10;

/// The program that takes the snapshots. Any database but the local `main` has none.
pub(super) struct Snapshots(Option<OsString>);

impl Snapshots {
    pub(super) fn of(db: &Db) -> Self {
        let manager = db.pool.manager();
        let is_local = manager.is_development
            && env::var(SERVER).is_ok_and(|server| server == manager.settings.url);
        Self(if is_local { env::var_os(LOCAL_PROGRAM) } else { None })
    }

    /// `files_left` counts this file too.
    pub(super) async fn take_before(&self, file: &File, files_left: usize) {
        if files_left <= MOST_IN_ONE_RUN
            && let Err(error) = self.run("take", file).await
        {
            tracing::warn!(target: "igo", "`igo db undo` will not be able to undo {}: {error:#}", file.name);
        }
    }

    /// Discards the snapshot for a file that has changed nothing.
    pub(super) async fn discard(&self, file: &File) {
        // If it stays, an undo goes back to the state that the database has now.
        let _ = self.run("discard", file).await;
    }

    /// Adds the remedy that only a local database has.
    pub(super) fn add_advice(&self, error: Error) -> Error {
        if self.0.is_some() && error.is::<Edited>() {
            return anyhow!(
                "{error}. If it has not been deployed, `igo db undo` takes the last migration back \
                 on the local database"
            );
        }
        error
    }

    async fn run(&self, action: &str, file: &File) -> Result {
        let Some(program) = &self.0 else { return Ok(()) };
        let mut command = Command::new(program);
        command.args(["__snapshot", action, &file.name]).stdin(Stdio::null());
        let output = spawn_blocking(move || command.output()).await??;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }
}
