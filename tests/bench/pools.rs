//! Queries through a pool, from more tasks than it has connections.

use std::time::{Duration, Instant};

use bb8_postgres::{PostgresConnectionManager, bb8, tokio_postgres::NoTls};
use bb8_redis::{RedisConnectionManager, redis::AsyncCommands};
use futures_util::{FutureExt, future::LocalBoxFuture};
use igo_cache::Cache;
use igo_core::{App, Config};
use igo_db::Db;
use igo_tests::{Postgres, Redis};
use tokio::{runtime::Runtime, task::JoinSet};

use crate::{
    server::CLIENTS,
    table::{heading, medians, row},
};

/// igo's default, and bb8's.
const POOL_SIZE: usize = 10;
const SQL: &str = "select name from items where id = $1";

/// One sample of a rate.
type Subject = Box<dyn Fn() -> LocalBoxFuture<'static, f64>>;

pub(crate) fn measure() {
    let (postgres, redis, runtime) = (Postgres::start(), Redis::start(), Runtime::new().unwrap());
    postgres.sql("create table items (id int primary key, name text)");
    postgres.sql("insert into items select n, 'item' from generate_series(1, 1000) n");
    redis.command("set answer 42");

    let config = Config::default().set("db.main.url", postgres.url());
    let open =
        async |app: &mut App| Ok((Db::open(app, "main").await?, Cache::open(app, "main").await?));
    let opening = App::configure(config.set("cache.main.url", redis.url()), open);
    let (_app, (db, cache)) = runtime.block_on(opening).unwrap();
    let sample = |subject: &Subject| [runtime.block_on(subject())];

    heading(&["igo-db", "bb8-postgres", "deadpool-postgres"]);
    let [rates] = medians(151, &runtime.block_on(databases(db, postgres.url())), sample);
    row("One-row queries per second", 0, &rates);
    heading(&["igo-cache", "bb8-redis"]);
    let [rates] = medians(151, &runtime.block_on(caches(cache, redis.url())), sample);
    row("`GET`s per second", 0, &rates);
}

async fn databases(db: Db, url: String) -> [Subject; 3] {
    let manager = PostgresConnectionManager::new(url.parse().unwrap(), NoTls);
    let bb8 = bb8::Pool::builder().build(manager).await.unwrap();
    let manager = deadpool_postgres::Manager::new(url.parse().unwrap(), NoTls);
    let deadpool = deadpool_postgres::Pool::builder(manager).max_size(POOL_SIZE).build().unwrap();
    [
        subject(db, async |db| {
            db.query_one(SQL, &[&7]).await.unwrap();
        }),
        subject(bb8, async |pool| {
            pool.get().await.unwrap().query_one(SQL, &[&7]).await.unwrap();
        }),
        subject(deadpool, async |pool| {
            let client = pool.get().await.unwrap();
            client.query_one(&client.prepare_cached(SQL).await.unwrap(), &[&7]).await.unwrap();
        }),
    ]
}

async fn caches(cache: Cache, url: String) -> [Subject; 2] {
    let bb8 = bb8::Pool::builder().build(RedisConnectionManager::new(url).unwrap()).await.unwrap();
    [
        subject(cache, async |cache| assert_eq!(cache.get("answer").await.unwrap(), Some(42))),
        subject(bb8, async |pool| {
            assert_eq!(pool.get().await.unwrap().get::<_, u8>("answer").await.unwrap(), 42);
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
    let rate = async move |pool: P| {
        let began = Instant::now();
        let tasks: JoinSet<_> = (0..CLIENTS).map(|_| task(pool.clone(), began)).collect();
        f64::from(tasks.join_all().await.iter().sum::<u32>()) / began.elapsed().as_secs_f64()
    };
    Box::new(move || {
        let pool = pool.clone();
        async move { rate(pool).await }.boxed_local()
    })
}
