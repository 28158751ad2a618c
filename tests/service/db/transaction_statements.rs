//! Cached statements inside a transaction, and a schema that changes under them.

use futures_util::FutureExt;
use igo_db::{Db, Error, Transaction};
use igo_tests::Postgres;

use crate::fixtures::{Embedded, settings};

const READ: &str = "select * from things where id = $1";
const LOCK: &str = "select * from things where id = $1 for update";
const OTHER_READ: &str = "select id from notes where id = $1";
const WRITE: &str = "update notes set edits = edits + 1 where id = $1";

/// A pool of one connection, so that every statement meets the same cache.
fn open(postgres: &Postgres) -> Embedded<Db> {
    postgres.sql("create table things (id int); insert into things values (1)");
    postgres.sql("create table notes (id int, edits int); insert into notes values (1, 0)");
    postgres.sql("alter role current_user set log_min_duration_statement = 0");
    let config = settings().set("db.main.url", postgres.url()).set("db.main.max_size", 1);
    Embedded::try_start(config, async |app| Db::open(app, "main").await).unwrap()
}

async fn begin_with(db: &Db, statements: &[&str]) -> Result<Transaction, Error> {
    let mut tx = db.transaction().await?;
    for sql in statements {
        tx.query(sql, &[&1]).await?;
    }
    Ok(tx)
}

/// Runs a transaction until the connection has learnt all that it will about its statements.
fn warm_up(app: &Embedded<Db>, statements: &[&str]) {
    for _ in 0..3 {
        app.run(async { begin_with(&app.state, statements).await?.rollback().await }).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_usual_transactions_parse_nothing_again() {
    let postgres = Postgres::start();
    let app = open(&postgres);
    for statements in [[OTHER_READ, READ, WRITE], [OTHER_READ, LOCK, WRITE], [LOCK, WRITE, READ]] {
        warm_up(&app, &statements);
        let before = postgres.log().len();
        app.run(async { begin_with(&app.state, &statements).await?.commit().await }).unwrap();
        let log = postgres.log().split_off(before);
        assert_eq!(log.matches(" bind ").count(), 3, "{log}");
        assert!(!log.contains(" parse "), "{log}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_column_fails_no_transaction_and_undoes_no_write() {
    let postgres = Postgres::start();
    let app = open(&postgres);
    let openings: [&[&str]; 4] = [&[], &[OTHER_READ], &[WRITE], &[WRITE, OTHER_READ]];
    let mut columns = 1;
    for opening in openings {
        for last in [READ, LOCK] {
            postgres.sql("update notes set edits = 0");
            warm_up(&app, &[opening, &[last]].concat());
            let mut tx = app.run(begin_with(&app.state, opening)).unwrap();
            columns += 1;
            postgres.sql(&format!("alter table things add c{columns} int"));
            assert_eq!(app.run(tx.query_one(last, &[&1])).unwrap().len(), columns);
            app.run(tx.execute(WRITE, &[&1])).unwrap();
            app.run(tx.commit()).unwrap();

            let edits = if opening.contains(&WRITE) { "2" } else { "1" };
            assert_eq!(postgres.sql("select edits from notes"), edits, "{opening:?}, {last}");
        }
    }
}

/// Each opening looks like a read, and leaves something behind that `probe` finds.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_column_undoes_nothing_that_a_select_has_done() {
    const ROW_LOCK: &str = "select count(*) = 1 from pg_locks
        where relation = 'notes'::regclass and mode = 'RowShareLock'";
    const SAME_START: &str = "select now() < (select at from altered)";
    let postgres = Postgres::start();
    let app = open(&postgres);
    postgres.sql("create view claimed as select * from notes for update");
    postgres.sql("create table altered as select now() as at");
    postgres.sql(
        r#"create function "Edit"(int) returns void language sql as 'update notes set edits = 9'"#,
    );
    postgres.sql("create function touch(notes) returns int language sql as 'update notes set edits = 9 returning 1'");
    let cases = [
        ("select n.touch from notes n where id = $1", "select edits = 9 from notes"),
        (
            "select pg_advisory_xact_lock($1::int)",
            "select count(*) = 1 from pg_locks where objid = 1",
        ),
        ("select SET_CONFIG ('a.b', 'c', true), $1::int", "select current_setting('a.b') = 'c'"),
        (r#"select public."Edit"($1)"#, "select edits = 9 from notes"),
        ("select id from notes where id = $1 for key share", ROW_LOCK),
        ("select 1 from Claimed where id = $1", ROW_LOCK),
        (
            "with e as (update notes set edits = 9 returning $1::int) table e",
            "select edits = 9 from notes",
        ),
        ("select now(), $1::int", SAME_START),
        ("select current_timestamp, $1::int", SAME_START),
    ];
    for (index, (opening, probe)) in cases.into_iter().enumerate() {
        warm_up(&app, &[opening, READ]);
        let mut tx = app.run(begin_with(&app.state, &[opening])).unwrap();
        postgres
            .sql(&format!("alter table things add c{index} int; update altered set at = now()"));
        app.run(tx.query_one(READ, &[&1])).unwrap();
        assert!(app.run(tx.query_one(probe, &[])).unwrap().get::<_, bool>(0), "{opening}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_column_does_not_cost_a_snapshot_that_the_server_gives_by_default() {
    let postgres = Postgres::start();
    postgres.sql("alter role current_user set default_transaction_isolation = 'repeatable read'");
    let app = open(&postgres);
    warm_up(&app, &[OTHER_READ, READ]);
    let mut tx = app.run(begin_with(&app.state, &[OTHER_READ])).unwrap();
    postgres.sql("alter table things add more int; delete from things");
    assert_eq!(app.run(tx.query(READ, &[&1])).unwrap().len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_literal_now_is_the_time_of_each_transaction() {
    const STAMP: &str = "update things set at = 'Now' where id = $1";
    let postgres = Postgres::start();
    let app = open(&postgres);
    postgres.sql("alter table things add at timestamptz");
    warm_up(&app, &[STAMP]);
    let mut tx = app.run(begin_with(&app.state, &[STAMP])).unwrap();
    let is_now = app.run(tx.query_one("select at = now() from things", &[])).unwrap();
    assert!(is_now.get::<_, bool>(0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_abandoned_read_does_not_let_a_failed_transaction_commit() {
    let postgres = Postgres::start();
    let app = open(&postgres);
    warm_up(&app, &[WRITE, READ]);
    let mut tx = app.run(begin_with(&app.state, &[WRITE])).unwrap();
    app.run(async { tx.query(READ, &[&1]).now_or_never() });
    app.run(tx.execute(WRITE, &[&1])).unwrap();
    app.run(tx.execute("select 1 / 0", &[])).unwrap_err();
    app.run(tx.query(READ, &[&"the wrong type"])).unwrap_err();
    app.run(tx.commit()).unwrap_err();
    assert_eq!(postgres.sql("select edits from notes"), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_write_runs_in_a_subtransaction_of_igos() {
    const IS_TOP_LEVEL: &str = "select xmin = pg_current_xact_id()::xid from notes";
    let postgres = Postgres::start();
    let app = open(&postgres);
    for write in [WRITE, &format!("{WRITE} returning id")] {
        let statements = [LOCK, READ, write];
        warm_up(&app, &statements);
        let mut tx = app.run(begin_with(&app.state, &statements)).unwrap();
        assert!(app.run(tx.query_one(IS_TOP_LEVEL, &[])).unwrap().get::<_, bool>(0), "{write}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_survives_a_borrower_that_has_dropped_the_prepared_statements() {
    let postgres = Postgres::start();
    let app = open(&postgres);
    let statements = [LOCK, WRITE];
    for (last, first) in [(WRITE, "select $1::int"), (READ, "select $1::int + 1")] {
        warm_up(&app, &statements);
        app.run(async {
            app.state.connection().await?.batch_execute("discard all").await?;
            begin_with(&app.state, &[first, last]).await?.commit().await
        })
        .unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_result_arrives_after_a_cached_column_has_got_a_new_type() {
    const ALL: &str = "select m from moods where $1 = 1";
    let postgres = Postgres::start();
    let app = open(&postgres);
    postgres.sql("create table moods as select 'a' as m from generate_series(1, 50000)");
    for (index, opening) in [OTHER_READ, WRITE].into_iter().enumerate() {
        postgres.sql("alter table moods alter m type text");
        warm_up(&app, &[opening, ALL]);
        postgres.sql(&format!("create type mood{index} as enum ('a')"));
        postgres.sql(&format!("alter table moods alter m type mood{index} using 'a'"));
        let mut tx = app.run(begin_with(&app.state, &[opening])).unwrap();
        assert_eq!(app.run(tx.query(ALL, &[&1])).unwrap().len(), 50_000);
        app.run(tx.commit()).unwrap();
    }
}
