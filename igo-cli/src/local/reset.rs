//! Deleting the data of the local servers.

use std::{
    fs::{self, File},
    io, thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use igo_project::Project;

use super::{POLL, STOPPING, Server, snapshots};
use crate::{
    launch::variables::{Variables, pool_of_url},
    say,
};

/// Deletes the data of both servers, or of neither.
pub(crate) fn reset(project: &Project, variables: &Variables) -> Result<()> {
    const ONLY_LOCAL: &str = "`igo db reset` deletes only local data, so nothing was changed";
    ensure!(variables.is_development(), "IGO_ENV names a real environment. {ONLY_LOCAL}");
    let settings = variables.settings(&project.root)?;
    for (key, entry) in settings.config.entries() {
        let key = key.trim_end_matches("_file");
        let is_local =
            Server::ALL.iter().any(|server| server.is_kept_at(project, settings.get(key)));
        ensure!(
            is_local || pool_of_url(key) != Some("main"),
            "{} names another server than the local one. {ONLY_LOCAL}",
            entry.origin
        );
    }

    let folders = Server::ALL.map(|server| (server, project.root.join(".igo").join(server.name())));
    let folders: Vec<_> = folders.into_iter().filter(|(_, folder)| folder.exists()).collect();
    let mut locks = Vec::new();
    for (server, folder) in &folders {
        // The keeper stops its server only once it can take the users' lock, so its own comes first.
        for name in ["keeper.lock", "users.lock"] {
            let lock = File::create(folder.join(name))?;
            let began = Instant::now();
            while lock.try_lock().is_err() {
                ensure!(
                    began.elapsed() < STOPPING,
                    "the local {} is in use, so nothing was changed. Stop `igo run`, and any script \
                     or `igo db`, first",
                    server.title()
                );
                thread::sleep(POLL);
            }
            locks.push(lock);
        }
    }
    for (_, folder) in &folders {
        // It is moved first, so that an interruption cannot leave half a database.
        let trash = tempfile::tempdir_in(folder)?;
        for name in [snapshots::SUBFOLDER, "data"] {
            match fs::rename(folder.join(name), trash.path().join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                moved => moved
                    .with_context(|| format!("cannot delete the data in {}", folder.display()))?,
            }
        }
    }
    say::status("Reset", "the local PostgreSQL and Redis. The next `igo run` starts them empty");
    Ok(())
}
