//! A transaction's isolation level, its savepoints, and the work after its commit.

use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use igo_db::{Db, Error, Executor, Isolation, Transaction};
use igo_tests::{Postgres, assert_has, eventually};
use tokio::sync::oneshot;

use crate::fixtures::{Embedded, settings};

fn connect(postgres: &Postgres, max_size: u32) -> Embedded<Db> {
    let config = settings().set("db.main.url", postgres.url()).set("db.main.max_size", max_size);
    Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap()
}

fn open(max_size: u32) -> (Postgres, Embedded<Db>) {
    let postgres = Postgres::start();
    postgres.sql("create table rows (id int primary key)");
    let app = connect(&postgres, max_size);
    (postgres, app)
}

async fn insert(mut db: impl Executor, id: i32) -> Result<u64, Error> {
    db.execute("insert into rows values ($1)", &[&id]).await
}

fn ids(postgres: &Postgres) -> String {
    postgres.sql("select string_agg(id::text, ' ' order by id) from rows")
}

/// The work that has run after a commit.
#[derive(Clone, Default)]
struct Marks(Arc<Mutex<Vec<&'static str>>>);

impl Marks {
    fn add_after_commit(&self, tx: &mut Transaction, mark: &'static str) {
        let Self(marks) = self.clone();
        tx.after_commit(async move { marks.lock().unwrap().push(mark) });
    }

    fn all(&self) -> Vec<&'static str> {
        self.0.lock().unwrap().clone()
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_isolation_level_holds_for_its_own_transaction() {
    const LEVEL: &str = "select current_setting('transaction_isolation')";
    let (_postgres, app) = open(1);
    for (isolation, name) in [
        (Isolation::Serializable, "serializable"),
        (Isolation::ReadCommitted, "read committed"),
        (Isolation::RepeatableRead, "repeatable read"),
    ] {
        let mut tx = app.run(app.state.transaction_with(isolation)).unwrap();
        assert_eq!(app.run(tx.query_one(LEVEL, &[])).unwrap().get::<_, &str>(0), name);
        app.run(tx.commit()).unwrap();
    }
    let mut tx = app.run(app.state.transaction()).unwrap();
    assert_eq!(app.run(tx.query_one(LEVEL, &[])).unwrap().get::<_, &str>(0), "read committed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stale_first_statement_keeps_the_isolation_level() {
    let (postgres, app) = open(1);
    app.run(app.state.query("select * from rows", &[])).unwrap();
    postgres.sql("alter table rows add more int");
    let mut tx = app.run(app.state.transaction_with(Isolation::Serializable)).unwrap();
    app.run(tx.query("select * from rows", &[])).unwrap();
    let level = app.run(tx.query_one("show transaction_isolation", &[])).unwrap();
    assert_eq!(level.get::<_, &str>(0), "serializable");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_two_serializable_transactions_that_skew_one_is_a_conflict() {
    let (postgres, app) = open(2);
    let marks = Marks::default();
    let begin = |id, mark| {
        let mut tx = app.run(app.state.transaction_with(Isolation::Serializable)).unwrap();
        assert!(app.run(tx.query("select id from rows", &[])).unwrap().is_empty());
        app.run(insert(&mut tx, id)).unwrap();
        marks.add_after_commit(&mut tx, mark);
        tx
    };
    let first = begin(1, "first");
    let second = begin(2, "second");
    app.run(first.commit()).unwrap();
    assert!(app.run(second.commit()).unwrap_err().is_transaction_conflict());
    assert_eq!(ids(&postgres), "1");
    assert_eq!(marks.all(), ["first"]);
    assert!(!app.run(insert(&app.state, 1)).unwrap_err().is_transaction_conflict());
}

/// A standby refuses this isolation level, and would then run each statement by itself.
#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_runs_in_a_transaction_that_has_failed_to_begin() {
    const LOCK: &str = "select pg_advisory_lock(1)";
    let primary = Postgres::start();
    let standby = primary.standby();
    let app = connect(&standby, 1);
    let mut tx = app.run(app.state.transaction_with(Isolation::Serializable)).unwrap();
    let mut fails = || app.run(tx.query(LOCK, &[])).unwrap_err().to_string();
    assert_has(&fails(), &["serializable mode in a hot standby"]);
    assert_has(&fails(), &["the transaction has failed to begin"]);
    assert_eq!(standby.sql("select count(*) from pg_locks where locktype = 'advisory'"), "0");
    app.run(tx.commit()).unwrap_err();
    app.run(app.state.query("select 1", &[])).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_goes_on_after_a_part_has_failed() -> Result<(), Error> {
    let (postgres, app) = open(1);
    app.run(async {
        let mut tx = app.state.transaction().await?;
        insert(&mut tx, 1).await?;

        let mut rolled_back = tx.savepoint().await?;
        insert(&mut rolled_back, 2).await?;
        insert(&mut rolled_back, 1).await.unwrap_err();
        rolled_back.rollback().await?;

        let mut dropped = tx.savepoint().await?;
        insert(&mut dropped, 3).await?;
        insert(&mut dropped, 1).await.unwrap_err();
        drop(dropped);

        let mut released_in_vain = tx.savepoint().await?;
        insert(&mut released_in_vain, 4).await?;
        insert(&mut released_in_vain, 1).await.unwrap_err();
        released_in_vain.release().await.unwrap_err();

        insert(&mut tx, 5).await?;
        tx.commit().await
    })?;
    assert_eq!(ids(&postgres), "1 5");
    Ok(())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_part_takes_its_inner_parts_and_their_work_with_it() -> Result<(), Error> {
    const READ: &str = "select id from rows";
    let (postgres, app) = open(1);
    let marks = Marks::default();
    app.run(async {
        let mut tx = app.state.transaction().await?;
        for (id, mark, is_kept) in [(1, "kept", true), (2, "undone", false), (3, "last", true)] {
            let mut outer = tx.savepoint().await?;
            let mut inner = outer.savepoint().await?;
            insert(&mut inner, id).await?;
            marks.add_after_commit(&mut inner, mark);
            // Once it is cached, a read has a savepoint of igo's own.
            inner.query(READ, &[]).await?;
            inner.release().await?;
            outer.query(READ, &[]).await?;
            if is_kept {
                outer.release().await?;
            }
        }
        tx.commit().await
    })?;
    assert_eq!(ids(&postgres), "1 3");
    assert_eq!(marks.all(), ["kept", "last"]);
    assert!(!postgres.log().contains("ERROR"), "{}", postgres.log());
    Ok(())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_fails_after_an_abandoned_statement_has_failed() {
    let (postgres, app) = open(1);
    app.run(insert(&app.state, 1)).unwrap();
    let mut tx = app.run(app.state.transaction()).unwrap();
    app.run(insert(&mut tx, 2)).unwrap();
    app.run(async { insert(&mut tx, 1).now_or_never() });
    app.run(tx.commit()).unwrap_err();
    assert_eq!(ids(&postgres), "1");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_work_runs_without_a_commit() {
    let (_postgres, app) = open(1);
    let marks = Marks::default();
    let begin = |mark| {
        let mut tx = app.run(app.state.transaction()).unwrap();
        marks.add_after_commit(&mut tx, mark);
        tx
    };
    drop(begin("dropped"));
    drop(begin("never polled").commit());
    app.run(begin("rolled back").rollback()).unwrap();
    let mut failed = begin("failed");
    app.run(failed.execute("select 1 / 0", &[])).unwrap_err();
    app.run(failed.commit()).unwrap_err();
    app.run(begin("committed").commit()).unwrap();
    assert_eq!(marks.all(), ["committed"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_work_sees_the_commit_through_the_pools_only_connection() {
    let (postgres, app) = open(1);
    let mut tx = app.run(app.state.transaction()).unwrap();
    app.run(insert(&mut tx, 1)).unwrap();
    let db = app.state.clone();
    tx.after_commit(async move {
        db.execute("insert into rows select id + 1 from rows", &[]).await.unwrap();
    });
    app.run(tx.commit()).unwrap();
    assert_eq!(ids(&postgres), "1 2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_panic_in_the_work_fails_neither_the_commit_nor_later_work() {
    let (_postgres, app) = open(1);
    let marks = Marks::default();
    let mut tx = app.run(app.state.transaction()).unwrap();
    tx.after_commit(async { panic!("on purpose") });
    marks.add_after_commit(&mut tx, "later");
    app.run(tx.commit()).unwrap();
    assert_eq!(marks.all(), ["later"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_drain_waits_for_the_work_of_a_commit_whose_caller_has_left() {
    let (postgres, app) = open(1);
    let marks = Marks::default();
    let (open_gate, gate) = oneshot::channel();
    let mut tx = app.run(app.state.transaction()).unwrap();
    app.run(insert(&mut tx, 1)).unwrap();
    tx.after_commit(async { gate.await.unwrap() });
    marks.add_after_commit(&mut tx, "done");
    assert!(app.run(async { tx.commit().now_or_never() }).is_none());
    eventually("it has committed", || ids(&postgres) == "1");

    app.drain();
    let blockers = app.still_waiting_after(std::time::Duration::ZERO);
    assert_has(&blockers, &["the work after a commit", file!()]);
    open_gate.send(()).unwrap();
    app.expect_clean();
    assert_eq!(marks.all(), ["done"]);
}
