//! A route that reads the cache, runs a transaction and answers JSON, on two sets of libraries.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use axum::{Json, Router, extract::State, routing::post};
use igo_cache::{
    Cache,
    redis::{self, AsyncCommands, aio::MultiplexedConnection},
};
use igo_core::{App, Result};
use igo_db::Db;
use igo_tests::billing::{self, Charge};
use tokio::sync::OnceCell;

const ROUTE: &str = "/charges";

/// Requests take the customers in turn, so that they seldom wait for each other's rows.
#[derive(Default)]
struct Customers(AtomicU32);

impl Customers {
    fn next(&self) -> i32 {
        billing::customer(self.0.fetch_add(1, Relaxed))
    }
}

struct OnIgo {
    customers: Customers,
    db: Db,
    cache: Cache,
}

pub(crate) async fn on_igo(app: &mut App) -> Result<Router> {
    let db = Db::open(app, "main").await?;
    let cache = Cache::open(app, "main").await?;
    let shop = OnIgo { customers: Customers::default(), db, cache };
    Ok(Router::new().route(ROUTE, post(charge_on_igo)).with_state(Arc::new(shop)))
}

async fn charge_on_igo(State(shop): State<Arc<OnIgo>>) -> Json<Charge> {
    let cents = shop.cache.get(billing::PRICE_KEY).await.unwrap().unwrap();
    Json(billing::PLAIN.on_igo(&shop.db, shop.customers.next(), cents).await)
}

struct OnDeadpool {
    customers: Customers,
    pool: deadpool_postgres::Pool,
    redis: OnceCell<MultiplexedConnection>,
}

pub(crate) fn on_deadpool() -> Router {
    let pool = billing::deadpool(&env::var("DATABASE_URL").unwrap(), None);
    let shop = OnDeadpool { customers: Customers::default(), pool, redis: OnceCell::new() };
    Router::new().route(ROUTE, post(charge_on_deadpool)).with_state(Arc::new(shop))
}

async fn charge_on_deadpool(State(shop): State<Arc<OnDeadpool>>) -> Json<Charge> {
    let mut redis = shop.redis.get_or_init(|| Box::pin(connect_to_redis())).await.clone();
    let price: Vec<u8> = redis.get(billing::PRICE_KEY).await.unwrap();
    let cents = serde_json::from_slice(&price).unwrap();
    Json(billing::PLAIN.on_deadpool(&shop.pool, shop.customers.next(), cents).await)
}

async fn connect_to_redis() -> MultiplexedConnection {
    let client = redis::Client::open(env::var("REDIS_URL").unwrap()).unwrap();
    client.get_multiplexed_async_connection().await.unwrap()
}
