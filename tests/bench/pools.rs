//! Queries through a pool, from more tasks than it has connections.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use bb8_postgres::{PostgresConnectionManager, bb8, tokio_postgres::NoTls};
use futures_util::{FutureExt, future::LocalBoxFuture};
use igo_cache::{
    Cache,
    redis::{self, AsyncCommands},
};
use igo_core::{App, Config};
use igo_db::{Db, sqlx};
use igo_tests::{
    Postgres, Redis,
    billing::{self, Charging},
};
use tokio::{runtime::Runtime, task::JoinSet};

use crate::{
    server::CLIENTS,
    table::{heading, medians, row},
};

const SQL: &str = "select name from items where id = $1";

/// One sample of a rate, from this many tasks.
type Subject = Box<dyn Fn(usize) -> LocalBoxFuture<'static, f64>>;

pub(crate) fn measure() {
    let runtime = Runtime::new().unwrap();
    let postgres = Postgres::start();
    postgres.sql("create table items (id int primary key, name text)");
    postgres.sql("insert into items select n, 'item' from generate_series(1, 1000) n");
    postgres.sql(billing::SCHEMA);
    let redis = Redis::start();
    redis.command("set answer 42");

    let config = Config::default().set("db.main.url", postgres.url());
    let open =
        async |app: &mut App| Ok((Db::open(app, "main").await?, Cache::open(app, "main").await?));
    let opening = App::configure(config.set("cache.main.url", redis.url()), open);
    let (_app, (db, cache)) = runtime.block_on(opening).unwrap();
    let sample_with = |tasks| {
        let runtime = &runtime;
        move |subject: &Subject| [runtime.block_on(subject(tasks))]
    };

    heading(&["igo-db", "deadpool-postgres", "the same with a time limit", "sqlx", "bb8-postgres"]);
    let [rates] = medians(
        151,
        &runtime.block_on(databases(db.clone(), postgres.url())),
        sample_with(CLIENTS),
    );
    row("One-row queries per second", 0, &rates);
    heading(&["igo-db", "deadpool-postgres"]);
    for (what, charging) in [
        ("Transactions of two selects and an update per second", billing::PLAIN),
        ("The same if the first select locks its row", billing::LOCKING),
    ] {
        let subjects = transactions(db.clone(), &postgres.url(), charging);
        let [rates] = medians(151, &subjects, sample_with(CLIENTS));
        row(what, 0, &rates);
    }
    heading(&["igo-cache", "redis, multiplexed"]);
    let caches = runtime.block_on(caches(cache, redis.url()));
    for tasks in [CLIENTS, 256] {
        let [rates] = medians(151, &caches, sample_with(tasks));
        row(&format!("`GET`s per second from {tasks} tasks"), 0, &rates);
    }
}

async fn databases(db: Db, url: String) -> [Subject; 5] {
    let manager = PostgresConnectionManager::new(url.parse().unwrap(), NoTls);
    let bb8 = bb8::Pool::builder().build(manager).await.unwrap();
    let deadpool = |wait_timeout| {
        subject(billing::deadpool(&url, wait_timeout), async |pool| {
            let client = pool.get().await.unwrap();
            client.query_one(&client.prepare_cached(SQL).await.unwrap(), &[&7]).await.unwrap();
        })
    };
    [
        subject(db, async |db| {
            db.query_one(SQL, &[&7]).await.unwrap();
        }),
        deadpool(None),
        deadpool(Some(Duration::from_secs(5))),
        subject(sqlx::PgPool::connect(&url).await.unwrap(), async |pool| {
            sqlx::query(SQL).bind(7).fetch_one(&pool).await.unwrap();
        }),
        subject(bb8, async |pool| {
            pool.get().await.unwrap().query_one(SQL, &[&7]).await.unwrap();
        }),
    ]
}

fn transactions(db: Db, url: &str, charging: Charging) -> [Subject; 2] {
    static TURNS: AtomicU32 = AtomicU32::new(0);
    let customer = || billing::customer(TURNS.fetch_add(1, Relaxed));
    [
        subject(db, move |db| async move {
            charging.on_igo(&db, customer(), 1).await;
        }),
        subject(billing::deadpool(url, None), move |pool| async move {
            charging.on_deadpool(&pool, customer(), 1).await;
        }),
    ]
}

async fn caches(cache: Cache, url: String) -> [Subject; 2] {
    let client = redis::Client::open(url).unwrap();
    [
        subject(cache, async |cache| assert_eq!(cache.get("answer").await.unwrap(), Some(42))),
        subject(client.get_multiplexed_async_connection().await.unwrap(), async |mut redis| {
            assert_eq!(redis.get::<_, u8>("answer").await.unwrap(), 42);
        }),
    ]
}

fn subject<P, Fut>(pool: P, query: impl Fn(P) -> Fut + Copy + Send + 'static) -> Subject
where
    P: Clone + Send + 'static,
    Fut: Future<Output = ()> + Send + 'static,
{
    const SPAN: Duration = Duration::from_millis(100);
    let task = move |pool: P, began: Instant| async move {
        let mut done = 0;
        while began.elapsed() < SPAN {
            query(pool.clone()).await;
            done += 1;
        }
        done
    };
    let rate = async move |pool: P, tasks: usize| {
        let began = Instant::now();
        let tasks: JoinSet<_> = (0..tasks).map(|_| task(pool.clone(), began)).collect();
        let done: u32 = tasks.join_all().await.iter().sum();
        f64::from(done) / began.elapsed().as_secs_f64()
    };
    Box::new(move |tasks| {
        let pool = pool.clone();
        async move { rate(pool, tasks).await }.boxed_local()
    })
}
