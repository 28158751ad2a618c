//! A local PostgreSQL.

use std::{
    cmp::Reverse,
    fs::{self, File},
    os::{
        fd::AsRawFd,
        unix::{fs::chown, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command},
};

use anyhow::{Context, Result, ensure};
use command_fds::CommandFdExt;

use super::install::{Install, on_path};

pub(super) const SOCKET: &str = ".s.PGSQL.5432";
/// The user and group `nobody`. Root runs the server as this user, since PostgreSQL refuses to run
/// as root.
const NOBODY: u32 = 65_534;
/// Where packages install the server outside the `PATH`.
const INSTALL_FOLDERS: [&str; 3] =
    ["/usr/lib/postgresql/*", "/usr/pgsql-*", "/opt/homebrew/opt/postgresql*"];

/// The URL has the user in its query, since sqlx and the `url` crate reject a user before an empty
/// host.
pub(super) fn url(sockets: &Path) -> String {
    format!("postgres:///postgres?user=igo&host={}", sockets.display())
}

/// Finds the server whose major version matches the data in `folder`, or the newest one if there is
/// no data.
pub(super) fn locate(folder: Option<PathBuf>) -> Result<PathBuf> {
    let hidden =
        INSTALL_FOLDERS.iter().flat_map(|place| glob::glob(&format!("{place}/bin/postgres")));
    let programs = on_path("postgres").into_iter().chain(hidden.flatten().flatten());
    let mut installed: Vec<_> = programs.filter_map(|path| Some((major(&path)?, path))).collect();
    installed.sort_by_key(|(major, _)| Reverse(*major));
    let (newest, program) = installed.first().context(
        "PostgreSQL is not installed. Run `sudo apt install postgresql` (Debian, Ubuntu) or \
         `brew install postgresql` (macOS), or set DATABASE_URL.",
    )?;

    let Some(folder) = folder else { return Ok(program.clone()) };
    let Ok(wanted) = fs::read_to_string(folder.join("data/PG_VERSION")) else {
        return Ok(program.clone());
    };
    let fitting = installed.iter().find(|(major, _)| major.to_string() == wanted.trim());
    fitting.map(|(_, program)| program.clone()).with_context(|| {
        format!(
            "the data in {} is from PostgreSQL {wanted}, and {newest} is installed. It has not been \
             touched. Install PostgreSQL {wanted}, or move that folder away to start afresh.",
            folder.display(),
            wanted = wanted.trim().escape_debug(),
        )
    })
}

/// The `psql` on the `PATH`, or else the one beside the server.
pub(crate) fn psql() -> Result<PathBuf> {
    let beside = || Some(locate(None).ok()?.with_file_name("psql")).filter(|psql| psql.is_file());
    on_path("psql").into_iter().next().or_else(beside).context(
        "psql is not installed. Run `sudo apt install postgresql-client` (Debian, Ubuntu) or \
         `brew install postgresql` (macOS).",
    )
}

/// A command for `program`, such as `psql`, that reaches only the local server which its URL names.
pub(crate) fn client(program: &Path) -> Command {
    let mut command = Command::new(program);
    // libpq follows these even if the URL has a socket's folder.
    for name in ["PGHOSTADDR", "PGPORT", "PGSERVICE"] {
        command.env_remove(name);
    }
    command
}

/// Reads the major version from output such as `postgres (PostgreSQL) 15.4 (Debian 15.4-1)`.
fn major(program: &Path) -> Option<u32> {
    let output = Command::new(program).arg("--version").output().ok()?;
    let version = str::from_utf8(&output.stdout).ok()?.split(' ').nth(2)?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub(super) fn start(install: &Install, sockets: &Path) -> Result<Child> {
    let data = install.folder.join("data");
    if !data.exists() {
        // Initialize a temporary folder and rename it, so that `data` is never half initialized.
        let draft = tempfile::tempdir_in(&install.folder)?;
        let mut initdb = command(&install.program.with_file_name("initdb"));
        let target = grant(&mut initdb, draft.path())?;
        initdb.args(["--no-sync", "--auth=trust", "--username=igo", "--encoding=UTF8"]);
        let status = initdb.args(["--locale=C.UTF-8", "-D"]).arg(target).status()?;
        ensure!(status.success(), "initdb ended with {status}");
        fs::rename(draft.keep(), &data)?;
    }
    let mut server = command(&install.program);
    let data = grant(&mut server, &data)?;
    let sockets = grant(&mut server, sockets)?;
    server.arg("-D").arg(data).arg("-k").arg(sockets).args(["-h", "", "-p", "5432"]);
    if install.throwaway {
        // Turn fsync off, since the data is discarded. Allow more connections, since many tests run
        // at once and each has its own pools.
        server.args(["-F", "-N", "500"]);
    }
    Ok(server.spawn()?)
}

/// The server's own pid file has its state on the eighth line.
pub(super) fn is_ready(folder: &Path, server: &Child) -> bool {
    let file = fs::read_to_string(folder.join("data/postmaster.pid")).unwrap_or_default();
    let lines: Vec<_> = file.lines().map(str::trim).collect();
    lines.first() == Some(&server.id().to_string().as_str()) && lines.get(7) == Some(&"ready")
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("PGDATA").env_remove("PGPORT").env("LC_ALL", "C");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Gives `command` access to `folder`, and returns the path that it must use. As `nobody` it cannot
/// traverse root's private folders, so it inherits an open descriptor of the folder.
fn grant(command: &mut Command, folder: &Path) -> Result<PathBuf> {
    if !is_root() {
        return Ok(folder.to_owned());
    }
    chown(folder, Some(NOBODY), Some(NOBODY))?;
    let open = File::open(folder)?;
    let path = format!("/proc/self/fd/{}", open.as_raw_fd());
    command.preserved_fds(vec![open.into()]);
    Ok(path.into())
}
