//! igo-db's queries and its close, against PostgreSQL.

use std::time::Duration;

use futures_util::future::join_all;
use igo_core::Config;
use igo_db::{Db, Error, tokio_postgres::error::SqlState};
use igo_tests::{Load, Postgres, assert_has, eventually};

use crate::fixtures::{Embedded, Specimen, settings};

const SLEEPING: &str = "wait_event = 'PgSleep'";
const SLOW_INSERT: &str = "insert into rows select 1 from pg_sleep(600)";

fn open(postgres: &Postgres, config: Config) -> Embedded<Db> {
    postgres.sql("create table if not exists rows (id bigint primary key)");
    let config = config.set("db.main.url", postgres.url());
    Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap()
}

fn one_connection() -> Config {
    settings().set("db.main.max_size", 1)
}

fn abandoned(postgres: &Postgres) -> String {
    eventually("every session has ended", || postgres.sessions("true") == 0);
    postgres.sql("select sum(sessions_abandoned) from pg_stat_database")
}

#[test]
#[ignore = "needs PostgreSQL"]
fn after_twenty_shutdowns_under_write_load_the_rows_are_exactly_the_acknowledged_writes() {
    let postgres = Postgres::start();
    for _ in 0..20 {
        postgres.sql("drop table if exists rows; create table rows (id bigint primary key)");
        let mut specimen = Specimen::start(&[("DATABASE_URL", &postgres.url())]);
        let load = Load::start(specimen.address(), 16, "POST /db/insert?ms=5&id=#");
        load.wait_for_answers(40);
        specimen.stop();
        let mut tally = load.finish();
        tally.answered.sort();
        let rows = postgres.sql("select id from rows order by id");
        let rows: Vec<u64> = rows.lines().map(|id| id.parse().unwrap()).collect();
        assert_eq!((rows, tally.lost, tally.failed), (tally.answered, 0, 0));
        assert_eq!(specimen.marks(), ["hook", "hook used db"]);
    }
    assert_eq!(abandoned(&postgres), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn queries_give_their_rows_and_errors_their_cause() {
    let postgres = Postgres::start();
    let app = open(&postgres, settings());
    let (db, insert) = (&app.state, "insert into rows values ($1), ($1::bigint + 1)");
    app.run(async {
        assert_eq!(db.execute(insert, &[&1_i64]).await.unwrap(), 2);
        assert_eq!(db.query("table rows", &[]).await.unwrap().len(), 2);
        assert!(db.query_opt("select 1 where false", &[]).await.unwrap().is_none());
        assert!(matches!(db.query_one("table rows", &[]).await, Err(Error::RowCount { found: 2 })));
        let twice = db.execute(insert, &[&1_i64]).await.unwrap_err();
        assert_eq!(twice.code(), Some(&SqlState::UNIQUE_VIOLATION));
        assert_has(&twice.to_string(), &["duplicate key"]);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_open_transaction_never_reaches_the_next_borrower() {
    let postgres = Postgres::start();
    let app = open(&postgres, one_connection());
    let db = &app.state;
    app.run(async {
        db.transaction().await.unwrap().execute("insert into rows values (1)", &[]).await.unwrap();
        let typed = "set search_path = nowhere; begin; insert into public.rows values (2)";
        db.connection().await.unwrap().batch_execute(typed).await.unwrap();
        db.execute("begin", &[]).await.unwrap();
        db.execute("insert into rows values (3)", &[]).await.unwrap();

        let mut failed = db.transaction().await.unwrap();
        failed.execute("insert into rows values (4)", &[]).await.unwrap();
        failed.execute("select 1 / 0", &[]).await.unwrap_err();
        failed.commit().await.unwrap_err();

        let mut good = db.transaction().await.unwrap();
        good.execute("insert into rows values ($1)", &[&5_i64]).await.unwrap();
        good.commit().await.unwrap();
    });
    assert_eq!(postgres.sql("select id from rows order by id"), "3\n5");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_statement_cache_is_bounded_and_survives_a_schema_change() {
    let postgres = Postgres::start();
    let app = open(&postgres, one_connection().set("db.main.statement_cache", 4));
    let db = &app.state;
    postgres.sql("insert into rows values (1)");
    app.run(async {
        for number in 0..20 {
            db.query(&format!("select {number}"), &[]).await.unwrap();
        }
        let prepared = db.query("select name from pg_prepared_statements", &[]).await.unwrap();
        assert!((2..=5).contains(&prepared.len()), "{}", prepared.len());

        let select = "select * from rows where id = $1";
        assert_eq!(db.query_one(select, &[&1_i64]).await.unwrap().len(), 1);
        postgres.sql("alter table rows add a text");
        assert_eq!(db.query_one(select, &[&1_i64]).await.unwrap().len(), 2);
        postgres.sql("alter table rows add b text");
        let mut transaction = db.transaction().await.unwrap();
        assert_eq!(transaction.query_one(select, &[&1_i64]).await.unwrap().len(), 3);
    });
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn without_the_statement_cache_it_works_behind_pgbouncer() {
    let postgres = Postgres::start();
    let (_bouncer, url) = postgres.bouncer();
    let config = settings().set("db.main.url", url).set("db.main.statement_cache", 0);
    // The queries queue for their connections, which takes long on a busy machine.
    let config = config.set("db.main.acquire_timeout", "50s");
    let app = Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap();
    let db = &app.state;
    let sums = app.run(join_all((0..200).map(|number: i32| async move {
        db.query_one("select $1 + 1", &[&number]).await.unwrap().get::<_, i32>(0)
    })));
    assert_eq!(sums, Vec::from_iter(1..=200));
    app.expect_clean();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dropped_query_is_cancelled_on_the_server() {
    let postgres = Postgres::start();
    let app = open(&postgres, one_connection());
    let db = app.state.clone();
    let query = app.runtime.spawn(async move { db.execute(SLOW_INSERT, &[]).await });
    eventually("it runs", || postgres.sessions(SLEEPING) == 1);
    query.abort();
    eventually("it is cancelled", || postgres.sessions(SLEEPING) == 0);
    assert_eq!(app.run(app.state.query("table rows", &[])).unwrap().len(), 0);
    app.expect_clean();
    assert_eq!(abandoned(&postgres), "0");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn dropped_queries_are_cancelled_through_pgbouncer_and_over_tls() {
    let postgres = Postgres::start_with_tls();
    let (_bouncer, through_bouncer) = postgres.bouncer();
    for url in [&through_bouncer, &postgres.url()].repeat(3) {
        let config = settings().set("db.main.url", url).set("db.main.statement_cache", 0);
        let app = Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap();
        let db = app.state.clone();
        let sleep = async move {
            join_all([(); 2].map(|()| db.execute("select pg_sleep(600)", &[]))).await
        };
        let queries = app.runtime.spawn(sleep);
        eventually("they run", || postgres.sessions(SLEEPING) == 2);
        queries.abort();
        eventually("they are cancelled", || postgres.sessions(SLEEPING) == 0);
        app.run(app.state.execute("select 1", &[])).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_close_wakes_waiters_cancels_what_runs_names_its_line_and_refuses_later_queries() {
    let postgres = Postgres::start();
    let config = one_connection().set("db.main.acquire_timeout", "10m");
    let app = open(&postgres, config.set("shutdown.timeouts.db_main", "3s"));
    let untracked = || {
        let db = app.state.clone();
        app.runtime.spawn(async move { db.execute(SLOW_INSERT, &[]).await })
    };
    let running = untracked();
    eventually("it runs", || postgres.sessions(SLEEPING) == 1);
    let waiting = untracked();

    assert_has(&app.report().failures[0].message, &["still borrowed at", file!()]);
    for query in [running, waiting, untracked()] {
        let error = app.run(query).unwrap().unwrap_err();
        assert!(matches!(error, Error::Closed { .. }), "{error}");
        assert_eq!(error.to_string(), "Db 'main' is closed: the application is shutting down.");
    }
    assert_eq!((abandoned(&postgres), postgres.sql("table rows")), ("0".into(), String::new()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_recovers_from_a_crash_and_a_frozen_server_holds_up_nothing() {
    let mut postgres = Postgres::start();
    let config = settings().set("db.main.acquire_timeout", "1s");
    let app = open(&postgres, config.set("shutdown.timeouts.db_main", "1s"));
    let is_well = || app.run(app.app.check(Duration::from_secs(2)))[0].1.is_ok();
    assert!(is_well());
    postgres.crash(|| {
        assert!(!is_well());
        let error = app.run(app.state.query("select 1", &[])).unwrap_err();
        assert_has(&error.to_string(), &["Db 'main' is unavailable", "refused"]);
    });
    eventually("it has recovered", is_well);

    postgres.freeze(|| {
        let db = app.state.clone();
        app.runtime.spawn(async move { db.query("select 1", &[]).await });
        eventually("it is borrowed", || !app.app.in_flight().is_empty());
        assert_eq!(app.report().failures[0].source, "db_main");
    });
}
