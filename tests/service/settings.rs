//! Settings as a whole process reads them, and a script's log.

use std::{fs, process::Command};

use igo_cache::Cache;
use igo_core::{App, Config};
use igo_db::Db;
use igo_tests::{Postgres, Process, Redis, assert_has};
use tempfile::TempDir;

fn command(program: &str, folder: &TempDir) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder).env("PORT", "0");
    command
}

fn log_of_a_run(specimen: &mut Command) -> String {
    let mut app = Process::spawn(specimen);
    app.wait_for("ready pid=");
    app.stop()
}

#[test]
fn a_deployed_binary_reads_neither_dotenv_nor_the_development_file() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(".env"), "IGO_SHUTDOWN__TIMEOUT=never").unwrap();
    fs::write(folder.path().join("igo.development.toml"), "shutdown.timeout = 'never'").unwrap();
    let log = log_of_a_run(&mut command(env!("CARGO_BIN_EXE_specimen"), &folder));
    assert_has(&log, &["igo.development.toml is ignored"]);
}

#[test]
fn a_setting_that_nothing_reads_names_the_feature_that_would() {
    let folder = TempDir::new().unwrap();
    let mut specimen = command(env!("CARGO_BIN_EXE_specimen"), &folder);
    let log = log_of_a_run(specimen.env("IGO_JOBS__CONCURRENCY", "1").env("IGO_MAIL__HOST", "a"));
    assert_has(&log, &["jobs.concurrency", "run `igo enable jobs`", "mail.host"]);
    assert_eq!(log.matches("igo enable").count(), 1, "{log}");
}

#[test]
fn a_key_that_is_given_in_place_of_its_path_is_not_printed() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("key"), "-----BEGIN PRIVATE KEY-----\nhush\n").unwrap();
    let mut specimen = command(env!("CARGO_BIN_EXE_specimen"), &folder);
    let log = Process::spawn(specimen.env("IGO_HTTP__TLS__CERT_FILE", "key")).expect_exit(1);
    assert!(log.contains("expected the path of a PEM file") && !log.contains("hush"), "{log}");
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

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn each_named_pool_gets_a_store_of_its_own_on_the_local_servers() -> igo_core::Result {
    let (postgres, redis, folder) =
        (Postgres::start(), Redis::start_with("databases 1024"), TempDir::new()?);
    let variables = [("IGO_LOCAL_DB", postgres.url()), ("IGO_LOCAL_CACHE", redis.url())];
    let open = async |app: &mut App| {
        let caches = [Cache::open(app, "pages").await?, Cache::open(app, "sessions").await?];
        Ok((Db::open(app, "reports").await?, caches))
    };
    for earlier in [None, Some(1)] {
        let (app, (db, [pages, sessions])) =
            App::configure(Config::load_from(&folder, variables.clone())?, open).await?;
        assert_eq!(
            db.query_one("select current_database()::text", &[]).await?.get::<_, &str>(0),
            "reports"
        );
        assert_eq!(pages.get::<u8>("key").await?, earlier);
        pages.set("key", &1, std::time::Duration::from_secs(600)).await?;
        assert_eq!(sessions.get::<u8>("key").await?, None);
        assert!(app.shutdown().await.is_clean());
    }
    Ok(())
}
