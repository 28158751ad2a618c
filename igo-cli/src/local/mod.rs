//! Private PostgreSQL and Redis servers, for development and tests.
//!
//! Each server has a folder, `.igo/postgres` or `.igo/redis`:
//!
//! | Entry | Meaning |
//! |---|---|
//! | `data/` | the server's own files, which are never deleted |
//! | `users.lock` | held shared by every user, so it is free when the last has gone, however it went |
//! | `keeper.lock` | held by the [`Keeper`] and its server |
//! | `sockets` | while the server is up: the private folder in which it listens |
//! | `log` | what the keeper and the server have said |

mod install;
mod keeper;
mod postgres;
mod redis;
mod server;

use std::{
    env,
    ffi::OsString,
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use command_fds::CommandFdExt;

pub(crate) use self::keeper::Keeper;
use self::server::Server;
use crate::{build::Build, layout::Feature, project::Project, say, settings::Settings};

const POLL: Duration = Duration::from_millis(20);
/// Long enough for PostgreSQL to recover from a power cut.
const STARTING: Duration = Duration::from_secs(120);
const MIGRATE: &str = "IGO_DB__MAIN__MIGRATE_ON_START";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Data {
    /// In the project's `.igo/`, shared with whoever else runs there.
    Kept,
    Throwaway,
}

/// The servers that one command uses. They run for as long as this, or whoever it is left to.
#[derive(Default)]
pub(crate) struct Servers {
    variables: Vec<(&'static str, String)>,
    holds: Vec<File>,
    throwaway_keepers: Vec<Child>,
}

impl Servers {
    /// Starts or joins a server for each pool that has no URL, unless this may be a real deployment.
    pub(crate) fn start(
        project: &Project,
        build: &Build,
        data: Data,
        environment: Option<OsString>,
    ) -> Result<Self> {
        let mut servers = Self::default();
        if environment.as_ref().is_some_and(|name| name != "development" && name != "test") {
            return Ok(servers);
        }
        let pools = build.pools(project)?;
        if pools.is_empty() {
            return Ok(servers);
        }
        let settings = Settings::inherited(&project.root, environment)?;
        for pool in pools {
            let server = if pool == Feature::Db { Server::Postgres } else { Server::Redis };
            let (title, variable) = (server.title(), server.variable());
            // An empty variable is a URL that went missing on its way, and no wish for a scratch one.
            if settings.is_set(&format!("{}.main.url", pool.name()))
                || env::var_os(variable).is_some()
            {
                if data == Data::Throwaway {
                    say::status("Using", format_args!("the {title} that the settings name"));
                }
                continue;
            }
            let url = servers.join(server, project, data);
            let url = url.with_context(|| format!("cannot provide a local {title}"))?;
            let which = match data {
                Data::Kept => format!("a local {title}, with its data in .igo/{}", server.name()),
                Data::Throwaway => format!("a throwaway {title}"),
            };
            say::status("Using", format_args!("{which}, since {variable} is not set: {url}"));
            servers.variables.push((variable, url));
            let migrates = pool == Feature::Db && project.root.join("migrations").is_dir();
            if migrates && !settings.is_set("db.main.migrate_on_start") {
                servers.variables.push((MIGRATE, "migrations".into()));
            }
        }
        Ok(servers)
    }

    pub(crate) fn leave_unmigrated(&mut self) {
        self.variables.retain(|(name, _)| *name != MIGRATE);
    }

    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        self.variables.clone()
    }

    /// Makes the program that `command` runs the servers' user in our place.
    pub(crate) fn bequeath(mut self, command: &mut Command) {
        command.envs(self.variables());
        command.preserved_fds(self.holds.drain(..).map(Into::into).collect());
    }

    fn join(&mut self, server: Server, project: &Project, data: Data) -> Result<String> {
        let base = match data {
            Data::Kept => project.root.join(".igo"),
            Data::Throwaway => env::temp_dir(),
        };
        let program = server.locate((data == Data::Kept).then(|| base.join(server.name())))?;
        let folder = match data {
            Data::Kept => kept_folder(&base, server)?,
            Data::Throwaway => server::private_folder(&base)?.keep(),
        };
        let hold = File::create(folder.join("users.lock"))?;
        hold.lock_shared()?;
        self.holds.push(hold);

        let keeper = Keeper {
            server,
            install: install::Install { program, folder, throwaway: data == Data::Throwaway },
        };
        let (sockets, started) = wait_for(&keeper).inspect_err(|_| keeper.discard())?;
        self.throwaway_keepers.extend(started.filter(|_| keeper.install.throwaway));
        Ok(server.url(&sockets))
    }
}

impl Drop for Servers {
    /// Nothing of a throwaway server is left when the command ends.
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

/// Gives the folder of the server's socket, and the keeper if it was ours to start.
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
                Ok(()) => started = Some(keeper.spawn(lock, File::create(&log)?)?),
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
    let lines: Vec<_> = String::from_utf8_lossy(&fs::read(log)?).lines().map(say::plain).collect();
    Ok(lines[lines.len().saturating_sub(10)..].join("\n  "))
}
