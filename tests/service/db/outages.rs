//! The pool when PostgreSQL fails over, falls silent or vanishes.

use std::net::{Ipv4Addr, TcpListener};

use futures_util::future::join_all;
use igo_core::Config;
use igo_db::{Db, Error, tokio_postgres::error::SqlState};
use igo_tests::{Load, Postgres, Relay, assert_has, eventually, get};

use crate::fixtures::{Embedded, Specimen, settings};

fn open_db(url: &str, config: Config) -> Embedded<Db> {
    Embedded::try_start(config.set("db.main.url", url), async |app| Db::open(app, "main").await)
        .unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn writes_follow_the_promotion_of_a_standby_and_none_is_lost_or_run_twice() {
    let old = Postgres::start();
    old.sql("create table rows (id bigint)");
    let (new, name) = (old.standby(), Relay::to(old.address));
    let mut specimen = Specimen::start(&[("DATABASE_URL", &Postgres::url_at(name.address))]);
    let load = Load::start(specimen.address(), 16, "POST /db/insert?id=#");
    load.wait_for_answers(200);

    // The old primary is fenced, and keeps its clients. For a while the name still leads to it.
    old.sql("alter system set default_transaction_read_only = on");
    old.sql("select pg_reload_conf()");
    specimen.wait_for("Db 'main' is replacing its connections");
    let count = "select count(*) from rows";
    eventually("the last write has arrived", || {
        old.sessions("backend_xid is not null") == 0 && new.sql(count) == old.sql(count)
    });
    new.sql("select pg_promote()");
    name.point_to(new.address);

    load.wait_for_answers(200);
    eventually("no session is left on the old one", || old.sessions("true") == 0);
    let mut tally = load.finish();
    specimen.stop();
    tally.answered.sort();
    let rows = new.sql("select id from rows order by id");
    assert_eq!(Vec::from_iter(rows.lines().map(|id| id.parse::<u64>().unwrap())), tally.answered);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_read_only_transaction_or_a_replica_that_was_asked_for_costs_no_connection() {
    let primary = Postgres::start();
    primary.sql("create table rows (id bigint)");
    let (standby, insert) = (primary.standby(), "insert into rows values (1)");
    let one = || settings().set("db.main.max_size", 1);
    let is_read_only = |error: Error| error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION);

    let name = Relay::to(primary.address);
    let app = open_db(&Postgres::url_at(name.address), one());
    for _ in 0..20 {
        let mut transaction = app.run(app.state.transaction()).unwrap();
        app.run(transaction.execute("set transaction read only", &[])).unwrap();
        assert!(app.run(transaction.execute(insert, &[])).is_err_and(is_read_only));
        app.run(transaction.rollback()).unwrap();
    }
    // A cleaning that a stalled machine makes late costs one too.
    assert!(name.connections() < 5, "{}", name.connections());

    for attributes in ["any", "standby"] {
        let name = Relay::to(standby.address);
        let url = format!("{}?target_session_attrs={attributes}", Postgres::url_at(name.address));
        let app = open_db(&url, one());
        (0..200).for_each(|_| {
            assert!(app.run(app.state.execute(insert, &[])).is_err_and(is_read_only))
        });
        assert!(name.connections() < 10, "{}", name.connections());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_silent_first_host_does_not_hide_the_second_and_is_then_tried_last() {
    let (postgres, silent) =
        (Postgres::start(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    let url = postgres.url().replace('@', &format!("@{},", silent.local_addr().unwrap()));
    let app = open_db(&url, settings().set("db.main.connect_timeout", "3s"));
    let three = app.run(join_all([(); 3].map(|()| app.state.connection())));
    assert!(three.iter().all(Result::is_ok));
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_past_its_time_out_is_cancelled_and_ends_its_transaction() {
    let postgres = Postgres::start();
    postgres.sql("create table rows (id int)");
    let app = open_db(&postgres.url(), settings().set("db.main.query_timeout", "2s"));
    let (db, slow) = (&app.state, "insert into rows select 1 from pg_sleep(600)");
    app.run(async {
        let mut transaction = db.transaction().await.unwrap();
        transaction.execute("insert into rows values (2)", &[]).await.unwrap();
        let borrowed = db.connection().await.unwrap();
        let (alone, within, unlimited) = tokio::join!(
            db.execute(slow, &[]),
            transaction.execute(slow, &[]),
            borrowed.batch_execute("select pg_sleep(2.5)")
        );
        unlimited.unwrap();
        for error in
            [alone.unwrap_err(), within.unwrap_err(), transaction.commit().await.unwrap_err()]
        {
            assert!(matches!(error, Error::TimedOut { .. }));
            assert_has(&error.to_string(), &["Db 'main' did not answer within 2s", file!()]);
        }
    });
    eventually("both are cancelled", || postgres.sessions("state = 'active'") == 0);
    assert_eq!(postgres.sql("table rows"), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_fail_over_is_noticed_also_on_a_borrowed_connection() {
    let (old, new) = (Postgres::start(), Postgres::start());
    let name = Relay::to(old.address);
    let app = open_db(&Postgres::url_at(name.address), settings());
    old.sql("alter system set default_transaction_read_only = on");
    old.sql("select pg_reload_conf()");
    name.point_to(new.address);
    let create = async || {
        app.state.connection().await.unwrap().batch_execute("create table if not exists t ()").await
    };
    eventually("it writes to the new one", || {
        app.run(create()).is_ok() && !new.sql("select to_regclass('t')").is_empty()
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn with_default_settings_the_pool_recovers_from_connections_that_vanished() {
    let postgres = Postgres::start();
    let name = Relay::to(postgres.address);
    let db = open_db(&Postgres::url_at(name.address), settings().set("db.main.max_size", 2));
    let pair = || join_all([(); 2].map(|()| db.state.query("select pg_sleep(0.2)", &[])));
    db.run(pair());

    name.vanish();
    assert!(db.run(pair()).iter().all(Result::is_err));
    db.run(db.state.query("select 1", &[])).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_late_health_check_discards_its_connection() {
    let postgres = Postgres::start();
    let name = Relay::to(postgres.address);
    let specimen = Specimen::start(&[("DATABASE_URL", &Postgres::url_at(name.address))]);
    name.mute();
    assert_has(&get(specimen.address(), "/health").body, &["\"db_main\":\"failing\""]);
    eventually("it is well again", || get(specimen.address(), "/health").status == 200);
}
