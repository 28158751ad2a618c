//! Where a whole process takes its settings from.

use std::fs;

use igo_tests::{Postgres, Process, assert_has};
use tempfile::TempDir;

use super::{command, log_of_a_run};
use crate::fixtures::Specimen;

#[test]
fn a_deployed_binary_reads_neither_dotenv_nor_the_development_file() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(".env"), "IGO_SHUTDOWN__TIMEOUT=never").unwrap();
    fs::write(folder.path().join("igo.development.toml"), "shutdown.timeout = 'never'").unwrap();
    let log = log_of_a_run(&mut command(env!("CARGO_BIN_EXE_specimen"), &folder));
    assert_has(&log, &["igo.development.toml is ignored"]);
}

#[test]
#[ignore = "needs PostgreSQL: use tests/run"]
fn a_script_takes_its_url_from_a_file_and_logs_nothing_while_all_is_well() {
    let (postgres, folder) = (Postgres::start(), TempDir::new().unwrap());
    fs::create_dir(folder.path().join("migrations")).unwrap();
    fs::write(folder.path().join("url"), postgres.url() + "\n").unwrap();
    let run = |level| {
        let mut script = command(env!("CARGO_BIN_EXE_migrator"), &folder);
        Process::spawn(script.env("DATABASE_URL_FILE", "url").env("RUST_LOG", level)).expect_exit(0)
    };
    assert_eq!(run("info"), "The database is up to date (0 applied).\n");
    assert_has(&run("igo=debug"), &["[shutdown:complete]"]);
}

#[test]
fn empty_variables_count_as_unset_where_they_cannot_be_values() {
    let names = "IGO_SHUTDOWN__DELAY IGO_SHUTDOWN__EXIT_CODES__HOOK IGO_ADMIN__PORT IGO_ADMIN__HOST \
                 IGO_HTTP__HOST IGO_HTTP__ACCESS_LOG IGO_LOG__LEVEL IGO_LOG__FORMAT IGO_RELOAD__ENABLED";
    let variables: Vec<_> = names.split(' ').map(|name| (name, "")).collect();
    let log = Specimen::start(&variables).stop();
    assert!(!log.contains("WARN") && !log.contains("admin port"), "{log}");
}
