//! Both pools when their servers fail over, fall silent or vanish.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use futures_util::future::join_all;
use igo_cache::{Cache, redis::AsyncCommands};
use igo_core::Config;
use igo_db::{Db, Error, tokio_postgres::error::SqlState};
use igo_tests::{Load, Postgres, Redis, Relay, Wire, assert_has, eventually, free_address, get};

use crate::{
    embedded::{Embedded, settings},
    specimen::Specimen,
};

const HOUR: Duration = Duration::from_secs(3600);

fn open_db(url: &str, config: Config) -> Embedded<Db> {
    Embedded::try_start(config.set("db.main.url", url), async |app| Db::open(app, "main").await)
        .unwrap()
}

fn open_cache(url: &str, config: Config) -> Embedded<Cache> {
    let config = config.set("cache.main.url", url);
    Embedded::try_start(config, async |app| Cache::open(app, "main").await).unwrap()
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
#[ignore = "needs Redis"]
fn writes_follow_the_promotion_of_a_redis_replica() {
    let (old, new) = (Redis::start(), Redis::start());
    new.follow(&old);
    let name = Relay::to(old.address);
    let specimen = Specimen::start(&[("REDIS_URL", &Redis::url_at(name.address))]);
    let load = Load::start(specimen.address(), 16, "POST /cache/set?id=#");
    load.wait_for_answers(200);

    // This pauses writes until the replica has them all, and then swaps the roles.
    assert_eq!(old.command("FAILOVER"), "OK");
    specimen.wait_for("Cache 'main' is replacing its connections");
    name.point_to(new.address);
    load.wait_for_answers(200);
    let answered = BTreeSet::from_iter(load.finish().answered);
    assert_has(&new.command("ROLE"), &["master"]);
    assert_eq!(
        BTreeSet::from_iter(new.command("KEYS *").lines().map(|it| it.parse().unwrap())),
        answered
    );
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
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

    let (old, new) = (Redis::start(), Redis::start());
    let name = Relay::to(old.address);
    let app = open_cache(&Redis::url_at(name.address), settings());
    let set = async || app.state.connection().await.unwrap().set::<_, _, ()>("key", 1).await;
    app.run(set()).unwrap();
    old.follow(&new);
    name.point_to(new.address);
    assert_eq!(app.run(set()).unwrap_err().code(), Some("READONLY"));
    app.run(set()).unwrap();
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
#[ignore = "needs PostgreSQL and Redis"]
fn with_default_settings_both_pools_recover_from_connections_that_vanished() {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let names = [postgres.address, redis.address].map(Relay::to);
    let db = open_db(&Postgres::url_at(names[0].address), settings().set("db.main.max_size", 2));
    let cache =
        open_cache(&Redis::url_at(names[1].address), settings().set("cache.main.max_size", 1));
    let pair = || join_all([(); 2].map(|()| db.state.query("select pg_sleep(0.2)", &[])));
    db.run(pair());
    let mut borrowed = cache.run(cache.state.connection()).unwrap();

    names.iter().for_each(Relay::vanish);
    let (queries, command) = db.run(async { tokio::join!(pair(), borrowed.get::<_, ()>("key")) });
    assert!(queries.iter().all(Result::is_err) && command.is_err());
    drop(borrowed);
    db.run(db.state.query("select 1", &[])).unwrap();
    cache.run(cache.state.connection()).unwrap();
    eventually("the cache works", || cache.run(cache.state.set("key", &1, HOUR)).is_ok());
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_late_health_check_discards_its_connection() {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let names = [postgres.address, redis.address].map(Relay::to);
    let (db, cache) = (Postgres::url_at(names[0].address), Redis::url_at(names[1].address));
    let specimen = Specimen::start(&[("DATABASE_URL", &db), ("REDIS_URL", &cache)]);
    names.iter().for_each(Relay::mute);
    let failed = get(specimen.address(), "/health").body;
    assert_has(&failed, &["\"cache_main\":\"failing\"", "\"db_main\":\"failing\""]);
    eventually("it is well again", || get(specimen.address(), "/health").status == 200);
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
#[ignore = "needs Redis"]
fn an_optional_cache_serves_without_redis_and_logs_one_line_each_way() {
    let (redis, name) = (Redis::start(), Relay::to(free_address()));
    let variables =
        [("REDIS_URL", &*Redis::url_at(name.address)), ("IGO_CACHE__MAIN__REQUIRED", "false")];
    let specimen =
        Specimen::start(&[&variables[..], &[("IGO_CACHE__MAIN__ACQUIRE_TIMEOUT", "1h")]].concat());
    let set = || Wire::connect(specimen.address()).ask("POST /cache/set?id=1").status;
    for round in 0..2 {
        specimen.wait_for_nth("WARN igo: Cache 'main' is unavailable", round);
        (0..20).for_each(|_| assert_eq!(set(), 500));
        assert_eq!(get(specimen.address(), "/health").status, 200);
        name.point_to(redis.address);
        specimen.wait_for_nth("Cache 'main' is back", round);
        assert_eq!(set(), 200);
        assert_eq!(specimen.log().matches(" igo: Cache 'main'").count(), 2 * (round + 1));
        name.point_to(free_address());
        name.hang_up();
    }
}

#[test]
fn without_redis_an_optional_cache_computes_and_an_invalidation_never_fails() {
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let config =
        settings().set("cache.main.required", false).set("cache.main.connect_timeout", "1h");
    let app = open_cache(&Redis::url_at(silent.local_addr().unwrap()), config);
    let computed = app.state.get_or_compute("key", HOUR, async || Ok::<_, igo_cache::Error>(7));
    assert_eq!(app.run(computed).unwrap(), 7);
    app.run(app.state.invalidate("key"));
    assert!(matches!(app.run(app.state.connection()), Err(igo_cache::Error::Unavailable { .. })));
    app.expect_clean();
}
