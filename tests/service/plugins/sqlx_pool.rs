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

/// A pool of at most three connections, over verified TLS, that has run a query.
fn open_and_use(postgres: &Postgres, config: Config) -> Embedded<PgPool> {
    let tls = format!("?sslmode=verify-full&sslrootcert={}/ca.crt", postgres.folder().display());
    let url = postgres.url().replace("127.0.0.1", "localhost") + &tls;
    let app = open(&url, config.set("db.main.max_size", 3)).unwrap();
    app.run(sqlx::query("select 1").execute(&app.state)).unwrap();
    app
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sqlx_and_an_orm_on_it_see_the_migrated_schema() {
    let postgres = Postgres::start_with_tls();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("V1__rows.sql"), "create table rows (id int)").unwrap();
    let config = settings().set("db.main.migrate_on_start", folder.path().display());
    let app = open_and_use(&postgres, config);

    let orm = DatabaseConnection::from(app.state.clone());
    app.run(orm.execute_unprepared("insert into rows values (7)")).unwrap();
    let id: i32 = app.run(sqlx::query_scalar("table rows").fetch_one(&app.state)).unwrap();
    assert_eq!(id, 7);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_gauges_show_the_size_that_was_set() {
    let postgres = Postgres::start_with_tls();
    let app = open_and_use(&postgres, settings());
    let (plugin, _) = app.app.gauges().remove(0);
    assert_eq!(&*plugin, "sqlx_main");
    assert_eq!(app.gauge("pool_max_size"), 3.0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_check_fails_only_while_the_server_is_down() {
    let mut postgres = Postgres::start_with_tls();
    let app = open_and_use(&postgres, settings());
    let is_well = || {
        let (_, outcome) = app.run(app.app.check(Duration::from_secs(2))).remove(0);
        outcome.is_ok()
    };
    postgres.crash(|| assert!(!is_well()));
    eventually("it has recovered", is_well);
    app.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_close_ends_every_session() {
    let postgres = Postgres::start_with_tls();
    let app = open_and_use(&postgres, settings());
    app.expect_clean();
    eventually("every session has ended", || postgres.sessions("true") == 0);
    assert!(app.state.is_closed());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_close_keeps_to_its_time() {
    let postgres = Postgres::start();
    let folder = postgres.folder().display();
    let port = postgres.address.port();
    let url = format!("postgres:///postgres?host={folder}&user=igo&port={port}");
    let app = open(&url, settings().set("shutdown.timeouts.sqlx_main", "2s")).unwrap();
    let kept = app.run(app.state.acquire()).unwrap();
    assert_eq!(app.report().failures[0].source, "sqlx_main");
    // sqlx needs the runtime to drop a connection.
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
