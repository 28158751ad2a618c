//! The two kinds of local server.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
    process::Child,
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use igo_project::{Feature, Project};
use tempfile::TempDir;

use super::{install::Install, postgres, redis};
use crate::digest::sha256_hex;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Server {
    Postgres,
    Redis,
}

impl Server {
    pub(super) const ALL: [Self; 2] = [Self::Postgres, Self::Redis];

    /// The servers that `pools` need.
    pub(super) fn for_pools(pools: &[Feature]) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|server| pools.contains(&server.pool()))
    }

    /// The feature whose pools it serves.
    pub(super) fn pool(self) -> Feature {
        match self {
            Self::Postgres => Feature::Db,
            Self::Redis => Feature::Cache,
        }
    }

    /// Whether `url` leads to the project's own local server of this kind.
    pub(super) fn is_kept_at(self, project: &Project, url: &str) -> bool {
        let home = socket_home(&project.root.join(".igo").join(self.name()));
        url.contains(&*home.to_string_lossy())
    }

    /// Whether `url`, which is that of a local server, asks for another database than the main one.
    pub(super) fn selects_a_database(self, url: &str) -> bool {
        let selector = match self {
            Self::Postgres => "dbname",
            Self::Redis => "db",
        };
        let mut parameters = url.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
        parameters.any(|(name, _)| name == selector)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Redis => "redis",
        }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Postgres => "PostgreSQL",
            Self::Redis => "Redis",
        }
    }

    pub(super) fn variable(self) -> &'static str {
        match self {
            Self::Postgres => "DATABASE_URL",
            Self::Redis => "REDIS_URL",
        }
    }

    /// The variable by which the app finds the local server, for the pools that have no URL.
    pub(super) fn local_variable(self) -> &'static str {
        match self {
            Self::Postgres => "IGO_LOCAL_DB",
            Self::Redis => "IGO_LOCAL_CACHE",
        }
    }

    pub(super) fn url(self, sockets: &Path) -> String {
        match self {
            Self::Postgres => postgres::url(sockets),
            Self::Redis => redis::url(sockets),
        }
    }

    pub(super) fn listens_in(self, sockets: &Path) -> bool {
        let socket = match self {
            Self::Postgres => postgres::SOCKET,
            Self::Redis => redis::SOCKET,
        };
        UnixStream::connect(sockets.join(socket)).is_ok()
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
}

/// Creates a temporary folder that only this user can access. The servers require no password, so
/// the folder's mode is what keeps other users out.
pub(super) fn private_folder(parent: &Path) -> io::Result<TempDir> {
    let mode = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("igo-").permissions(mode).tempdir_in(parent)
}

/// Returns the socket folder of the server whose data is in `folder`. It is the same in every run,
/// so the URL is stable. It is in `/tmp` because a socket's path is limited to about 100 bytes, and
/// the project's path may be longer.
fn socket_home(folder: &Path) -> PathBuf {
    let digest = sha256_hex(folder.as_os_str().as_encoded_bytes());
    format!("/tmp/igo-{}-{}", rustix::process::geteuid().as_raw(), &digest[..12]).into()
}

/// Creates the socket folder, empty and private. The caller must hold the keeper's lock.
pub(super) fn create_socket_home(folder: &Path) -> Result<PathBuf> {
    let home = socket_home(folder);
    if let Ok(left) = home.symlink_metadata() {
        let is_ours = left.is_dir() && left.uid() == rustix::process::geteuid().as_raw();
        ensure!(is_ours, "{} belongs to somebody else", home.display());
        fs::remove_dir_all(&home)?;
    }
    let created = DirBuilder::new().mode(0o700).create(&home);
    created.with_context(|| format!("cannot create {}", home.display()))?;
    Ok(home)
}
