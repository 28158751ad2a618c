//! What igo's own statements put in PostgreSQL's log.

use futures_util::FutureExt;
use igo_db::Db;
use igo_tests::Postgres;

use crate::fixtures::{Embedded, settings};

/// Runs `work` on a pool of one connection, with and without prepared statements. Each time, the
/// server must log only the `expected` warnings and errors, and nothing may stay uncommitted.
#[track_caller]
fn assert_logs(expected: &[&str], work: impl AsyncFn(&Db)) {
    let postgres = Postgres::start();
    postgres.sql("create table rows (id int)");
    for statement_cache in [256, 0] {
        let config = settings()
            .set("db.main.url", postgres.url())
            .set("db.main.max_size", 1)
            .set("db.main.statement_cache", statement_cache);
        let app = Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap();
        let before = postgres.log().len();
        app.run(work(&app.state));
        assert!(app.run(app.state.query("table rows", &[])).unwrap().is_empty());
        assert_eq!(postgres.sessions("state like 'idle in%'"), 0);

        let log = postgres.log().split_off(before);
        let complaints = log.lines().filter_map(|line| {
            line.split_once("WARNING:  ").or(line.split_once("ERROR:  ")).map(|(_, text)| text)
        });
        let complaints: Vec<_> = complaints.collect();
        assert_eq!(complaints.len(), expected.len(), "{log}");
        assert!(complaints.iter().zip(expected).all(|(text, part)| text.contains(part)), "{log}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dropped_transaction_is_silent() {
    assert_logs(&[], async |db| {
        let mut transaction = db.transaction().await.unwrap();
        transaction.execute("insert into rows values (1)", &[]).await.unwrap();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_that_is_dropped_after_an_error_adds_none() {
    assert_logs(&["division by zero"], async |db| {
        let mut transaction = db.transaction().await.unwrap();
        transaction.execute("select 1 / 0", &[]).await.unwrap_err();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_that_is_dropped_while_it_begins_or_ends_is_silent() {
    assert_logs(&[], async |db| {
        db.transaction().now_or_never();
        db.transaction().await.unwrap().commit().now_or_never();
        db.transaction().await.unwrap().rollback().now_or_never();
        drop(db.transaction().await.unwrap().commit());
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_fails_is_logged_once() {
    assert_logs(&["division by zero", "transaction is aborted"], async |db| {
        let mut transaction = db.transaction().await.unwrap();
        transaction.execute("select 1 / 0", &[]).await.unwrap_err();
        transaction.commit().await.unwrap_err();
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_cannot_be_prepared_is_logged_once() {
    assert_logs(&["does not exist"], async |db| {
        db.query("table missing", &[]).await.unwrap_err();
    });
}
