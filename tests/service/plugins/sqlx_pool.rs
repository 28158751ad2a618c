//! sqlx's pool as a plugin.

use std::{fs, time::Duration};

use igo_core::{Config, StartError};
use igo_db::{
    open_sqlx,
    sqlx::{self, PgPool},
};
use igo_tests::{Postgres, eventually, free_address};
use sea_orm::{ConnectionTrait, DatabaseConnection};

use crate::fixtures::{Embedded, settings};

fn open(url: &str, config: Config) -> Result<Embedded<PgPool>, StartError> {
    Embedded::try_start(config.set("db.main.url", url), async |app| open_sqlx(app, "main").await)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sqlx_gets_the_settings_the_migrations_the_check_the_gauges_and_a_polite_close() {
    let (mut postgres, folder) = (Postgres::start_with_tls(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("V1__rows.sql"), "create table rows (id int)").unwrap();
    let config = settings().set("db.main.migrate_on_start", folder.path().display());
    let tls = format!("?sslmode=verify-full&sslrootcert={}/ca.crt", postgres.folder().display());
    let url = postgres.url().replace("127.0.0.1", "localhost") + &tls;
    let app = open(&url, config.set("db.main.max_size", 3)).unwrap();

    let orm = DatabaseConnection::from(app.state.clone());
    app.run(orm.execute_unprepared("insert into rows values (7)")).unwrap();
    let id: i32 = app.run(sqlx::query_scalar("table rows").fetch_one(&app.state)).unwrap();
    assert_eq!(id, 7);
    let (name, gauges) = app.app.gauges().remove(0);
    assert_eq!((&*name, gauges[2].name, gauges[2].value), ("sqlx_main", "pool_max_size", 3.0));

    let is_well = || app.run(app.app.check(Duration::from_secs(2)))[0].1.is_ok();
    postgres.crash(|| assert!(!is_well()));
    eventually("it has recovered", is_well);
    app.expect_clean();
    eventually("every session has ended", || postgres.sessions("true") == 0);
    assert!(app.state.is_closed());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_close_of_sqlx_keeps_to_its_time() {
    let postgres = Postgres::start();
    let (folder, port) = (postgres.folder().display(), postgres.address.port());
    let url = format!("postgres:///postgres?host={folder}&user=igo&port={port}");
    let app = open(&url, settings().set("shutdown.timeouts.sqlx_main", "2s")).unwrap();
    let kept = app.run(app.state.acquire()).unwrap();
    assert_eq!(app.report().failures[0].source, "sqlx_main");
    app.run(async { drop(kept) });
}

#[test]
fn a_url_that_sqlx_cannot_use_stops_the_start_with_the_cause_and_no_password() {
    let host = free_address();
    for (rest, cause) in [
        (format!("{host}/db"), "refused"),
        (format!("{host},{host}/db"), "only one host"),
        (
            format!("{host}/db?target_session_attrs=primary"),
            "does not support target_session_attrs",
        ),
    ] {
        let error =
            open(&format!("postgres://app:hush@{rest}"), settings()).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("hush"), "{error}");
    }
}
