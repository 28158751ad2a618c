//! Private PostgreSQL and Redis servers, for development and tests.
//!
//! Each server has a folder, `.igo/postgres` or `.igo/redis`:
//!
//! | Entry | Meaning |
//! |---|---|
//! | `data/` | the server's own files, which only `igo db reset` deletes |
//! | `snapshots/` | PostgreSQL's main database before each of its latest migrations |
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
mod snapshots;
mod temporary;

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use command_fds::CommandFdExt;
use igo_project::{
    Feature, Project, plain,
    settings::{Settings, variable},
};

use self::needs::Needs;
use crate::{
    launch::variables::{Purpose, Variables},
    say,
};

pub(crate) use self::keeper::Keeper;
pub(crate) use self::{
    postgres::{client, psql},
    reset::reset,
    server::Server,
    snapshots::{Request as SnapshotRequest, undo},
    temporary::TemporaryServers,
};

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
        if purpose == Purpose::Development {
            variables.set(snapshots::PROGRAM, env::current_exe()?);
        }
        let settings = variables.settings(&project.root)?;
        for server in Server::for_pools(pools) {
            let needs = Needs::of(server, project, purpose, &settings, variables);
            if !needs.main && purpose != Purpose::Development {
                servers.descriptions.push(format!("the {} that the settings name", server.title()));
            }
            if !needs.main && !needs.others {
                continue;
            }
            let url = servers.provide(server, project, purpose)?;
            pass_url(server, &url, &needs, &settings, variables);
            if matches!((server, purpose), (Server::Postgres, Purpose::Development)) {
                variables.set(snapshots::FOLDER, project.root.join(".igo").join(server.name()));
            }
        }
        Ok(servers)
    }

    pub(crate) fn announce(&self) {
        for description in &self.descriptions {
            say::status("Using", description);
        }
    }

    /// Replaces this process with `command`, and returns only if that cannot be run. With no process
    /// in between, each signal arrives once and the exit code is the program's own. The program
    /// inherits the locks, so the servers keep running until it exits.
    pub(crate) fn exec(mut self, command: &mut Command) -> anyhow::Error {
        command.preserved_fds(self.holds.drain(..).map(Into::into).collect());
        let error = anyhow::Error::new(command.exec());
        error.context(format!("cannot run {}", command.get_program().display()))
    }

    /// Releases the servers, and waits until those that nobody else uses have stopped.
    pub(crate) fn stop(mut self) {
        self.holds.clear();
        for folder in self.folders.iter().filter(|folder| !has_users(folder)) {
            let Ok(keeper) = File::open(folder.join("keeper.lock")) else { continue };
            let began = Instant::now();
            while keeper.try_lock().is_err() && began.elapsed() < STOPPING {
                thread::sleep(POLL);
            }
        }
    }

    /// Joins `server`, and describes it for the user. Returns its URL.
    fn provide(&mut self, server: Server, project: &Project, purpose: Purpose) -> Result<String> {
        let title = server.title();
        let url = self.join(server, project, purpose);
        let url = url.with_context(|| format!("cannot provide a local {title}"))?;
        self.descriptions.push(match purpose {
            Purpose::Development => {
                format!("a local {title}, with its data in .igo/{}: {url}", server.name())
            }
            _ => format!("a throwaway {title}: {url}"),
        });
        Ok(url)
    }

    /// Becomes a user of `server`, which is started if need be. Returns its URL.
    fn join(&mut self, server: Server, project: &Project, purpose: Purpose) -> Result<String> {
        let throwaway = purpose != Purpose::Development;
        let (program, folder) = if throwaway {
            (server.locate(None)?, server::private_folder(&env::temp_dir())?.keep())
        } else {
            let base = project.root.join(".igo");
            (server.locate(Some(base.join(server.name())))?, kept_folder(&base, server)?)
        };
        let hold = File::create(folder.join("users.lock"))?;
        hold.lock_shared()?;
        self.holds.push(hold);
        self.folders.push(folder.clone());

        let keeper = Keeper { server, install: install::Install { program, folder, throwaway } };
        let (sockets, started) = wait_for(&keeper).inspect_err(|_| keeper.discard())?;
        if throwaway {
            self.throwaway_keepers.extend(started);
        }
        Ok(server.url(&sockets))
    }
}

/// Tells the app about the local `server` at `url`.
fn pass_url(
    server: Server,
    url: &str,
    needs: &Needs,
    settings: &Settings,
    variables: &mut Variables,
) {
    variables.set(server.local_variable(), url);
    let main_key = format!("{}.main.url", server.pool().name());
    let mut main_url = settings.get(&main_key);
    if needs.main && !settings.is_set(&main_key) {
        variables.set(server.variable(), url);
        main_url = url;
    }
    for key in &needs.same_as_main {
        variables.set(variable(key), main_url);
    }
}

/// Users hold the lock in shared mode, and a keeper that is stopping holds it exclusively.
fn has_users(folder: &Path) -> bool {
    let lock = File::open(folder.join("users.lock"));
    lock.is_ok_and(|lock| lock.try_lock().is_err() && lock.try_lock_shared().is_ok())
}

/// Makes the app apply `migrations/` when it starts, if its database is on a local server.
pub(crate) fn migrate_at_start(project: &Project, variables: &mut Variables) -> Result<()> {
    let Some(local) = variables.get("IGO_LOCAL_DB") else { return Ok(()) };
    let key = "db.main.migrate_on_start";
    let settings = variables.settings(&project.root)?;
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
        for keeper in &mut self.throwaway_keepers {
            // Waiting fails only for a process that has been waited for.
            let _ = keeper.wait();
        }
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
    let began = Instant::now();
    let log = keeper.install.folder.join("log");
    let announcement = keeper.install.folder.join("sockets");
    let mut started: Option<Child> = None;
    loop {
        if let Ok(sockets) = fs::read_to_string(&announcement).map(PathBuf::from)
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
                    // Only a keeper that was killed leaves this behind. The new server is not ready yet.
                    let _ = fs::remove_file(&announcement);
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
