//! `igo_test::TestApp`.

mod client;
mod restart;

use std::{env, fs, panic::AssertUnwindSafe, process::Command, time::Duration};

use axum::{
    Router,
    http::StatusCode,
    routing::{any, get},
};
use futures_util::{FutureExt, future::try_join_all};
use igo_cache::{Cache, redis::cmd};
use igo_core::{App, Config, Gauge, Result, anyhow::anyhow};
use igo_db::Db;
use igo_http::Http;
use igo_jobs::{Job, JobContext, Jobs};
use igo_test::{TestApp, http::Request};
use igo_tests::{Postgres, Process, Redis, assert_has};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct Pools {
    db: Db,
    cache: Cache,
}

async fn open_pools(app: &mut App) -> Result<Pools> {
    let db = Db::open(app, "main").await?;
    let cache = Cache::open(app, "main").await?;
    Ok(Pools { db, cache })
}

async fn count(db: &Db, table: &str) -> Result<i64> {
    Ok(db.query_one(&format!("select count(*) from {table}"), &[]).await?.get(0))
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn each_app_has_data_of_its_own_apart_from_the_servers() -> Result {
    let postgres = Postgres::start();
    let redis = Redis::start();
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("V1__rows.sql"), "create table rows (id int primary key)")?;
    postgres.sql("create table rows (id int); insert into rows values (7)");
    let mut outside = igo_cache::redis::Client::open(redis.url())?.get_connection()?;
    for database in [0, 2] {
        cmd("SELECT").arg(database).exec(&mut outside)?;
        cmd("SET").arg("key").arg("theirs").exec(&mut outside)?;
    }
    let config = Config::default()
        .set("cache.main.url", redis.url())
        .set("db.main.url", postgres.url())
        .set("db.main.migrate_on_start", folder.path().display());

    for round in 0..2 {
        let starts = (0..6).map(|_| TestApp::start_with(config.clone(), open_pools));
        for app in &try_join_all(starts).await? {
            let Pools { db, cache } = app.state();
            db.execute("insert into rows values (1)", &[]).await?;
            assert_eq!(count(db, "rows").await?, 1);
            assert_eq!(count(db, "refinery_schema_history").await?, round + 1);
            assert_eq!(cache.get::<u8>("key").await?, None);
            cache.set("key", &1, MINUTE).await?;
        }
        fs::write(folder.path().join("V2__more.sql"), "create table more ()")?;
    }

    assert_eq!(postgres.sql("select id from rows"), "7");
    assert_eq!(postgres.sql("select tablename from pg_tables where schemaname = 'public'"), "rows");
    let left = postgres.sql("select datname from pg_database where datname like 'igo%'");
    assert!(left.starts_with("igo_template_") && left.lines().count() == 1, "{left}");
    let keyspace: String = cmd("INFO").arg("keyspace").query(&mut outside)?;
    assert_has(&keyspace, &["db0:keys=1", "db2:keys=1"]);
    assert_eq!(keyspace.matches("keys=").count(), 2, "{keyspace}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn a_restart_keeps_the_data_and_pools_of_one_url_share_it() -> Result {
    let postgres = Postgres::start();
    let redis = Redis::start();
    let config = Config::default()
        .set("cache.main.url", redis.url())
        .set("db.main.url", postgres.url())
        .set("db.replica.url", postgres.url());
    let app = TestApp::start_with(config, open_pools).await?;
    app.state().db.execute("create table rows as select 1", &[]).await?;
    app.state().cache.set("key", &1, MINUTE).await?;

    let with_replica = async |app: &mut App| {
        let db = Db::open(app, "replica").await?;
        let Pools { cache, .. } = open_pools(app).await?;
        Ok(Pools { db, cache })
    };
    let app = app.restart(with_replica).await?;
    assert_eq!(count(&app.state().db, "rows").await?, 1);
    assert_eq!(app.state().cache.get("key").await?, Some(1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn the_database_of_a_killed_test_is_dropped_by_the_next() -> Result {
    let postgres = Postgres::start();
    let config = Config::default().set("db.main.url", postgres.url());
    let start = || TestApp::start_with(config.clone(), async |app| Db::open(app, "main").await);
    let databases =
        || postgres.sql("select datname from pg_database where datname like 'igo_test%'");
    let first = start().await?;
    let name = databases();
    let (prefix, _) = name.rsplit_once('_').unwrap();
    postgres.sql(&format!("create database {prefix}_1"));

    drop(start().await?);
    assert_eq!(databases(), name);
    drop(first);
    Ok(())
}

#[tokio::test]
async fn without_a_server_the_error_says_how_to_get_one() {
    let error = TestApp::start_with(Config::default(), open_pools).await.unwrap_err();
    assert_has(&error.to_string(), &["Db 'main' needs a URL", "`igo test`", "DATABASE_URL"]);
}

#[tokio::test]
async fn every_server_gets_a_free_port_and_the_client_reaches_it() -> Result {
    let config = Config::default()
        .set("http.port", 1)
        .set("admin.port", 1)
        .set("http.servers.internal.port", 1);
    let app = TestApp::start_with(config, async |app| {
        Http::serve_named(app, "internal", Router::new().route("/", get(async || "inner")))?;
        Http::serve(app, Router::new().route("/", any(async |body: String| body)))
    })
    .await?;
    assert_eq!(app.get("internal:/").await?.body(), "inner");
    assert_eq!(app.get("admin:/in-flight").await?.status(), 200);
    assert_eq!(app.get("/a:b").await?.status(), 404);
    assert_eq!(app.post("/", [1, 2]).await?.body(), "[1,2]");
    let put = Request::put(app.url("/")?).body("text".into())?;
    assert_eq!(app.send(put).await?.body(), "text");
    Ok(())
}

#[tokio::test]
async fn an_unclean_shutdown_fails_the_test() {
    let test = async {
        let assemble = async |app: &mut App| {
            app.on_shutdown((), async |()| Err(anyhow!("the lease is stuck")));
            Ok(())
        };
        let app = TestApp::start_with(Config::default(), assemble).await.unwrap();
        drop(app);
    };
    let panic = AssertUnwindSafe(test).catch_unwind().await.unwrap_err();
    assert_has(panic.downcast_ref::<String>().unwrap(), &["not clean", "the lease is stuck"]);
}

/// This runs itself in a second process, in which it fails on purpose.
#[tokio::test]
async fn a_failing_test_shows_the_apps_log() -> Result {
    if env::var_os("FAIL_ON_PURPOSE").is_some() {
        let fails = async || {
            tracing::error!("the true cause");
            StatusCode::INTERNAL_SERVER_ERROR
        };
        let routes = Router::new().route("/", get(fails));
        let app =
            TestApp::start_with(Config::default(), async |app| Http::serve(app, routes)).await?;
        assert_eq!(app.get("/").await?.status(), 200);
    }
    let mut itself = Command::new(env::current_exe()?);
    itself.arg("a_failing_test_shows_the_apps_log").env_clear().env("FAIL_ON_PURPOSE", "1");
    let output = Process::spawn(&mut itself).expect_exit(101);
    assert_has(&output, &["stdout ----", "the true cause", "left: 500"]);
    assert!(!output.contains("[shutdown:"), "{output}");
    Ok(())
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Tick;

impl Job for Tick {
    const NAME: &str = "tick";
    type State = ();

    async fn run(self, (): (), _: JobContext) -> Result {
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn an_app_that_runs_no_jobs_enqueues_no_cron_job_either() -> Result {
    let postgres = Postgres::start();
    let config = Config::default().set("db.main.url", postgres.url()).set("jobs.concurrency", 0);
    let assemble = async |app: &mut App| {
        let db = Db::open(app, "main").await?;
        let jobs = Jobs::open(app, &db).await?;
        jobs.work(app, ()).cron("* * * * *", Tick).start()?;
        Ok((app.handle(), jobs))
    };
    let app = TestApp::start_with(config, assemble).await?;
    let (handle, jobs) = app.state();
    // A scheduler would have started together with the count of the backlog.
    let has_counted = |gauge: &Gauge| gauge.name == "jobs_due";
    while !handle.gauges().iter().any(|(_, gauges)| gauges.iter().any(has_counted)) {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    assert!(jobs.status().await?.cron.is_empty());
    Ok(())
}
