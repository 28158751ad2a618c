//! A folder of migrations, its database, and the script that `igo exec migrate` runs.

use std::{fs, process::Command};

use igo_tests::{Postgres, Process};
use tempfile::TempDir;

pub(super) const MIGRATE: &str = env!("CARGO_BIN_EXE_migrator");
/// The same for a project with jobs, which installs the queue first.
pub(super) const MIGRATE_WITH_JOBS: &str = env!("CARGO_BIN_EXE_migrator-with-jobs");

pub(super) struct Project {
    pub(super) postgres: Postgres,
    pub(super) folder: TempDir,
}

impl Project {
    pub(super) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("migrations")).unwrap();
        Self { postgres: Postgres::start(), folder }
    }

    pub(super) fn write(&self, name: &str, sql: &str) {
        let file = self.folder.path().join("migrations").join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, sql).unwrap();
    }

    pub(super) fn remove(&self, name: &str) {
        fs::remove_file(self.folder.path().join("migrations").join(name)).unwrap();
    }

    pub(super) fn command_of(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("DATABASE_URL", self.postgres.url()).current_dir(&self.folder);
        command
    }

    pub(super) fn command(&self) -> Command {
        self.command_of(MIGRATE)
    }

    /// Runs the script, expects this exit code, and gives the log.
    #[track_caller]
    pub(super) fn migrate(&self, code: i32) -> String {
        Process::spawn(&mut self.command()).expect_exit(code)
    }

    /// Runs `sql` in a transaction that stays open until the result is dropped, as a report's does.
    pub(super) fn hold(&self, sql: &str) -> Process {
        let mut psql = Command::new("psql");
        psql.arg(self.postgres.url()).env("PGAPPNAME", "report");
        psql.args(["-X", "-c", "begin", "-c", sql, "-c", "\\! echo held; sleep 600"]);
        let holder = Process::spawn(&mut psql);
        holder.wait_for("held\n");
        holder
    }

    pub(super) fn tables(&self) -> String {
        self.postgres.sql(
            "select string_agg(tablename, ' ' order by tablename) from pg_tables \
             where schemaname = 'public' and tablename !~ 'refinery'",
        )
    }

    pub(super) fn versions(&self) -> String {
        self.postgres.sql(
            "select string_agg(version::text, ' ' order by version) from refinery_schema_history",
        )
    }
}
