//! The two kinds of local server.

use std::{
    fs::Permissions,
    io,
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::{Path, PathBuf},
    process::Child,
};

use anyhow::Result;
use clap::ValueEnum;
use tempfile::TempDir;

use super::{install::Install, postgres, redis};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Server {
    Postgres,
    Redis,
}

impl Server {
    pub(super) fn name(self) -> &'static str {
        self.pick("postgres", "redis")
    }

    pub(super) fn title(self) -> &'static str {
        self.pick("PostgreSQL", "Redis")
    }

    pub(super) fn variable(self) -> &'static str {
        self.pick("DATABASE_URL", "REDIS_URL")
    }

    pub(super) fn url(self, sockets: &Path) -> String {
        self.pick::<fn(&Path) -> String>(postgres::url, redis::url)(sockets)
    }

    pub(super) fn listens_in(self, sockets: &Path) -> bool {
        UnixStream::connect(sockets.join(self.pick(postgres::SOCKET, redis::SOCKET))).is_ok()
    }

    /// The installed program that can open the data in `folder`, if there is any.
    pub(super) fn locate(self, folder: Option<PathBuf>) -> Result<PathBuf> {
        match self {
            Self::Postgres => postgres::locate(folder),
            Self::Redis => redis::locate(),
        }
    }

    pub(super) fn start(self, install: &Install, sockets: &Path) -> Result<Child> {
        match self {
            Self::Postgres => postgres::start(install, sockets),
            Self::Redis => redis::start(install, sockets),
        }
    }

    pub(super) fn is_ready(self, folder: &Path, sockets: &Path, server: &Child) -> bool {
        match self {
            Self::Postgres => postgres::is_ready(folder, server),
            Self::Redis => redis::is_ready(sockets),
        }
    }

    fn pick<T>(self, postgres: T, redis: T) -> T {
        match self {
            Self::Postgres => postgres,
            Self::Redis => redis,
        }
    }
}

/// The servers ask for no password, so this folder's mode is what keeps other users out.
pub(super) fn private_folder(parent: &Path) -> io::Result<TempDir> {
    let mode = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("igo-").permissions(mode).tempdir_in(parent)
}
