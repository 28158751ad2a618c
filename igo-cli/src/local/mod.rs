//! Private PostgreSQL and Redis servers, for development and tests.
//!
//! Each server has a folder, `.igo/postgres` or `.igo/redis`:
//!
//! | Entry | Meaning |
//! |---|---|
//! | `data/` | the server's own files, which only `igo db reset` deletes |
//! | `users.lock` | each user holds a shared lock, so it is free once the last has exited or crashed |
//! | `keeper.lock` | held by the [`Keeper`] and its server |
//! | `sockets` | while the server is up: the private folder in which it listens |
//! | `log` | what the keeper and the server have logged |

mod install;
mod keeper;
mod needs;
mod postgres;
mod redis;
mod reset;
mod server;

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use command_fds::CommandFdExt;
use igo_project::{Feature, Project, plain, settings::variable};

use self::needs::Needs;
use crate::{
    say,
    variables::{Purpose, Variables},
};

pub(crate) use self::keeper::Keeper;
pub(crate) use self::{postgres::psql, reset::reset, server::Server};

const POLL: Duration = Duration::from_millis(20);
/// Long enough for PostgreSQL to recover from a power cut.
const STARTING: Duration = Duration::from_secs(120);
/// How long to wait for a server to stop once its last user has gone.
const STOPPING: Duration = Duration::from_secs(5);

/// The local servers that one command uses. They run until this is dropped, or until the program
/// that it was handed to has ended.
#[derive(Default)]
pub(crate) struct Servers {
    /// One line for the user about each server.
    descriptions: Vec<String>,
    holds: Vec<File>,
    folders: Vec<PathBuf>,
    throwaway_keepers: Vec<Child>,
}

impl Servers {
    /// Starts or reuses a server for each kind of pool that needs one, and passes its URL to the
    /// app through `variables`. Does nothing if this may be a real deployment.
    ///
    /// In development the data is kept in `.igo/`. A test or a drill gets servers of its own.
    pub(crate) fn start(
        project: &Project,
        pools: &[Feature],
        purpose: Purpose,
        variables: &mut Variables,
    ) -> Result<Self> {
        let mut servers = Self::default();
        if pools.is_empty() || !variables.is_development() {
            return Ok(servers);
        }
        let settings = variables.settings(&project.root)?;
        for server in Server::ALL.into_iter().filter(|server| pools.contains(&server.pool())) {
            let title = server.title();
            let needs = Needs::of(server, project, purpose, &settings, variables);
            if !needs.main && purpose != Purpose::Development {
                servers.descriptions.push(format!("the {title} that the settings name"));
            }
            if !needs.main && !needs.others {
                continue;
            }
            let url = servers.join(server, project, purpose != Purpose::Development);
            let url = url.with_context(|| format!("cannot provide a local {title}"))?;
            servers.descriptions.push(match purpose {
                Purpose::Development => {
                    format!("a local {title}, with its data in .igo/{}: {url}", server.name())
                }
                _ => format!("a throwaway {title}: {url}"),
            });
            variables.set(format!("IGO_LOCAL_{}", server.pool().name().to_uppercase()), &url);
            let main_key = format!("{}.main.url", server.pool().name());
            let main = if settings.is_set(&main_key) || !needs.main {
                settings.get(&main_key)
            } else {
                variables.set(server.variable(), &url);
                &url
            };
            needs.same_as_main.iter().for_each(|key| variables.set(variable(key), main));
        }
        Ok(servers)
    }

    pub(crate) fn announce(&self) {
        self.descriptions.iter().for_each(|description| say::status("Using", description));
    }

    /// Passes the locks to `command`, so that the servers keep running until that program exits.
    pub(crate) fn hand_to(mut self, command: &mut Command) {
        command.preserved_fds(self.holds.drain(..).map(Into::into).collect());
    }

    /// Releases the servers, and waits until those that nobody else uses have stopped.
    pub(crate) fn stop(mut self) {
        self.holds.clear();
        for folder in &self.folders {
            let open = |name| File::open(folder.join(name));
            // Users hold this lock in shared mode, and a keeper that is stopping holds it
            // exclusively.
            let has_users = open("users.lock")
                .is_ok_and(|it| it.try_lock().is_err() && it.try_lock_shared().is_ok());
            let (keeper, began) = (open("keeper.lock"), Instant::now());
            while !has_users
                && keeper.as_ref().is_ok_and(|it| it.try_lock().is_err())
                && began.elapsed() < STOPPING
            {
                thread::sleep(POLL);
            }
        }
    }

    fn join(&mut self, server: Server, project: &Project, throwaway: bool) -> Result<String> {
        let base = if throwaway { env::temp_dir() } else { project.root.join(".igo") };
        let program = server.locate((!throwaway).then(|| base.join(server.name())))?;
        let folder = match throwaway {
            true => server::private_folder(&base)?.keep(),
            false => kept_folder(&base, server)?,
        };
        let hold = File::create(folder.join("users.lock"))?;
        hold.lock_shared()?;
        self.holds.push(hold);
        self.folders.push(folder.clone());

        let keeper = Keeper { server, install: install::Install { program, folder, throwaway } };
        let (sockets, started) = wait_for(&keeper).inspect_err(|_| keeper.discard())?;
        self.throwaway_keepers.extend(started.filter(|_| keeper.install.throwaway));
        Ok(server.url(&sockets))
    }
}

/// Makes the app apply `migrations/` when it starts, if its database is on a local server.
pub(crate) fn migrate_at_start(project: &Project, variables: &mut Variables) -> Result<()> {
    let Some(local) = variables.get("IGO_LOCAL_DB") else { return Ok(()) };
    let (settings, key) = (variables.settings(&project.root)?, "db.main.migrate_on_start");
    let has_migrations = project.root.join("migrations").is_dir();
    if has_migrations && local == settings.get("db.main.url") && !settings.is_set(key) {
        variables.set(variable(key), "migrations");
    }
    Ok(())
}

impl Drop for Servers {
    /// Waits for the throwaway servers to stop, so that none is left when the command ends.
    fn drop(&mut self) {
        self.holds.clear();
        self.throwaway_keepers.iter_mut().for_each(|keeper| drop(keeper.wait()));
    }
}

fn kept_folder(base: &Path, server: Server) -> Result<PathBuf> {
    let folder = base.join(server.name());
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.with_context(|| format!("cannot create {}", folder.display()))?;
    fs::write(base.join(".gitignore"), "*\n")?;
    Ok(folder)
}

/// Waits until the server is up, and starts its keeper if none is running. Returns the folder of
/// the server's socket, and the keeper process if this call started it.
fn wait_for(keeper: &Keeper) -> Result<(PathBuf, Option<Child>)> {
    let (began, log) = (Instant::now(), keeper.install.folder.join("log"));
    let mut started: Option<Child> = None;
    loop {
        if let Ok(sockets) =
            fs::read_to_string(keeper.install.folder.join("sockets")).map(PathBuf::from)
            && keeper.server.listens_in(&sockets)
        {
            return Ok((sockets, started));
        }
        if let Some(child) = &mut started {
            ensure!(child.try_wait()?.is_none(), "it said:\n  {}", last_lines(&log)?);
        } else {
            let lock = File::create(keeper.install.folder.join("keeper.lock"))?;
            match lock.try_lock() {
                Ok(()) => {
                    // A keeper that was killed has left this behind, and the new server is not ready yet.
                    let _usually_absent = fs::remove_file(keeper.install.folder.join("sockets"));
                    started = Some(keeper.spawn(lock, File::create(&log)?)?);
                }
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        ensure!(
            began.elapsed() < STARTING,
            "it is not up after {STARTING:?}: see {}",
            log.display()
        );
        thread::sleep(POLL);
    }
}

fn last_lines(log: &Path) -> Result<String> {
    let lines: Vec<_> = String::from_utf8_lossy(&fs::read(log)?).lines().map(plain).collect();
    Ok(lines[lines.len().saturating_sub(10)..].join("\n  "))
}
