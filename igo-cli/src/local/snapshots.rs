//! Copies of the local database from before its latest migrations, and `igo db undo`.
//!
//! igo-db runs `igo __snapshot take FILE` before it applies a file. Each snapshot is an archive of
//! `pg_dump`, named `<count>-<the migration's file>.dump` in `.igo/postgres/snapshots/`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use igo_project::{Feature, Project, plain};

use super::{Server, Servers, postgres};
use crate::{
    launch::{
        output::output_of,
        variables::{Purpose, Variables},
    },
    say,
};

/// Names this program for igo-db, which also learns from it that this is development.
pub(super) const PROGRAM: &str = "IGO_LOCAL_PROGRAM";
/// Names the local server's folder for this program, which the app may run from anywhere.
pub(super) const FOLDER: &str = "IGO_LOCAL_FOLDER";
pub(super) const SUBFOLDER: &str = "snapshots";
const KEPT: usize = 10;
/// The name of the database during an undo, until the snapshot has been restored in its place.
const SET_ASIDE: &str = "igo_before_undo";

#[derive(Args)]
pub(crate) struct Request {
    action: Action,
    /// The migration's file
    file: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    Take,
    Discard,
}

/// The local server's folder, and the URL of its main database.
struct Local {
    folder: PathBuf,
    url: String,
}

struct Snapshot {
    count: u32,
    /// The migration that came after it.
    file: String,
    path: PathBuf,
}

impl Request {
    pub(crate) fn run(self) -> Result<()> {
        let local = Local { folder: env::var(FOLDER)?.into(), url: env::var("IGO_LOCAL_DB")? };
        match self.action {
            Action::Take => local.take(&self.file),
            Action::Discard => match local.snapshots()?.last() {
                Some(newest) if newest.file == self.file => Ok(fs::remove_file(&newest.path)?),
                _ => Ok(()),
            },
        }
    }
}

/// Returns the local database to what it was before its last migration.
pub(crate) fn undo(project: &Project, mut variables: Variables) -> Result<()> {
    const ONLY_LOCAL: &str =
        "`igo db undo` changes only the local database, so nothing was changed";
    ensure!(variables.is_development(), "IGO_ENV names a real environment. {ONLY_LOCAL}");
    let settings = variables.settings(&project.root)?;
    let is_local = Server::Postgres.is_kept_at(project, settings.get("db.main.url"));
    ensure!(
        is_local || !settings.is_set("db.main.url"),
        "the settings name another server than the local one. {ONLY_LOCAL}"
    );
    let folder = project.root.join(".igo").join(Server::Postgres.name());
    ensure!(folder.join("data").exists(), "there is no local database yet, so nothing to undo");

    let servers = Servers::start(project, &[Feature::Db], Purpose::Development, &mut variables)?;
    let url = variables.get("IGO_LOCAL_DB").context("the local PostgreSQL is not in use")?;
    let undone = Local { folder, url: url.to_string_lossy().into_owned() }.undo();
    servers.stop();
    let file = plain(&undone?);
    say::status(
        "Undid",
        format_args!(
            "{file} and all that was written since. The next start or reload applies it again"
        ),
    );
    Ok(())
}

impl Local {
    fn take(&self, file: &str) -> Result<()> {
        let folder = self.folder.join(SUBFOLDER);
        fs::create_dir_all(&folder)?;
        let earlier = self.snapshots()?;
        // It gets its name only when it is complete.
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        let mut dump = self.tool("pg_dump", "postgres")?;
        output_of(dump.args(["--format=custom", "--compress=0", "--file"]).arg(draft.path()))?;
        let count = earlier.last().map_or(1, |newest| newest.count + 1);
        draft.persist(folder.join(format!("{count}-{file}.dump")))?;

        for outdated in earlier.iter().rev().skip(KEPT - 1) {
            fs::remove_file(&outdated.path)?;
        }
        Ok(())
    }

    /// Returns the name of the file that it has undone.
    fn undo(&self) -> Result<String> {
        self.put_back_what_was_set_aside()?;
        let snapshots = self.snapshots()?;
        let applied = self.newest_applied()?;
        let Some(version) =
            snapshots.last().and_then(Snapshot::version).filter(|v| Some(*v) >= applied)
        else {
            match applied {
                None => bail!("the local database has no migration to undo"),
                Some(applied) => bail!(
                    "there is no snapshot from before V{applied}, so nothing was changed. igo keeps \
                     those of the last {KEPT} migrations. `igo db reset` deletes all local data"
                ),
            }
        };
        // A file that has failed part-way has a snapshot for each try, and the first is the one
        // without any of its work.
        let tries =
            snapshots.iter().rev().take_while(|snapshot| snapshot.version() == Some(version));
        let tries: Vec<_> = tries.collect();
        let first_try = tries.last().expect("the newest snapshot has this version");
        self.restore(&first_try.path)?;
        for snapshot in &tries {
            fs::remove_file(&snapshot.path)?;
        }
        Ok(first_try.file.clone())
    }

    /// Keeps the present database until the snapshot has been restored, so that a failure loses
    /// nothing. A service that is running loses its connections, and opens new ones.
    fn restore(&self, archive: &Path) -> Result<()> {
        self.sql(
            "template1",
            &[
                "alter database postgres allow_connections false",
                "select pg_terminate_backend(pid) from pg_stat_activity where datname = 'postgres'",
                &format!("alter database postgres rename to {SET_ASIDE}"),
            ],
        )?;
        let mut restore = self.tool("pg_restore", "template1")?;
        if let Err(error) = output_of(restore.args(["--create", "--exit-on-error"]).arg(archive)) {
            self.put_back_what_was_set_aside()?;
            return Err(error.context("cannot restore the snapshot, so nothing was changed"));
        }
        self.sql("template1", &[&format!("drop database {SET_ASIDE}")])?;
        Ok(())
    }

    /// Reverts a restore that has failed or was interrupted.
    fn put_back_what_was_set_aside(&self) -> Result<()> {
        let find = format!("select from pg_database where datname = '{SET_ASIDE}'");
        if self.sql("template1", &[&format!("select exists ({find})")])? == "t" {
            let rename = format!("alter database {SET_ASIDE} rename to postgres");
            self.sql("template1", &["drop database if exists postgres with (force)", &rename])?;
        }
        self.sql("template1", &["alter database postgres allow_connections true"])?;
        Ok(())
    }

    fn newest_applied(&self) -> Result<Option<i32>> {
        let has_history = "select to_regclass('refinery_schema_history') is not null";
        if self.sql("postgres", &[has_history])? != "t" {
            return Ok(None);
        }
        let newest = self.sql("postgres", &["select max(version) from refinery_schema_history"])?;
        Ok(newest.parse().ok())
    }

    /// The snapshots, the oldest first.
    fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let folder = self.folder.join(SUBFOLDER);
        let mut snapshots = Vec::new();
        if folder.exists() {
            for entry in fs::read_dir(folder)? {
                snapshots.extend(Snapshot::at(entry?.path()));
            }
        }
        snapshots.sort_by_key(|snapshot| snapshot.count);
        Ok(snapshots)
    }

    fn sql(&self, database: &str, statements: &[&str]) -> Result<String> {
        let mut psql = self.tool("psql", database)?;
        psql.args(["-XAtq", "--variable=ON_ERROR_STOP=1"]);
        for statement in statements {
            psql.args(["--command", statement]);
        }
        output_of(&mut psql)
    }

    /// The programs beside the server have its version, as `pg_dump` needs.
    fn tool(&self, name: &str, database: &str) -> Result<Command> {
        let server = postgres::locate(Some(self.folder.clone()))?;
        let mut command = postgres::client(&server.canonicalize()?.with_file_name(name));
        command.arg(format!("--dbname={}&dbname={database}", self.url));
        Ok(command)
    }
}

impl Snapshot {
    fn at(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(".dump")?;
        let (count, file) = name.split_once('-')?;
        Some(Self { count: count.parse().ok()?, file: file.to_owned(), path })
    }

    fn version(&self) -> Option<i32> {
        let (version, _name) = self.file.strip_prefix('V')?.split_once("__")?;
        version.parse().ok()
    }
}
