//! The benchmark's transaction: two selects and an update, on igo-db and on deadpool.

use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime, tokio_postgres::NoTls};
use igo_db::Db;
use serde::Serialize;

/// The tables and their rows.
pub const SCHEMA: &str = "
    create table customers (id int primary key, name text);
    create table accounts (id int primary key, cents bigint) with (fillfactor = 50);
    insert into customers select n, 'customer' from generate_series(1, 1000) n;
    insert into accounts select n, 0 from generate_series(1, 1000) n;
    analyze";
/// The key under which the cache has the price.
pub const PRICE_KEY: &str = "price";
/// The default of igo, sqlx and bb8.
const POOL_SIZE: usize = 10;

/// Neither select takes a lock.
pub const PLAIN: Charging = Charging { first: "select name from customers where id = $1" };
/// The first select locks its row.
pub const LOCKING: Charging =
    Charging { first: "select name from customers where id = $1 for update" };
const BALANCE: &str = "select cents from accounts where id = $1";
const CHARGE: &str = "update accounts set cents = cents - $2 where id = $1";

/// One variant of the transaction.
#[derive(Debug, Clone, Copy)]
pub struct Charging {
    first: &'static str,
}

/// What the transaction has found and done.
#[derive(Debug, Serialize)]
pub struct Charge {
    customer: String,
    balance: i64,
    cents: i64,
}

impl Charging {
    /// Runs it through igo-db.
    pub async fn on_igo(self, db: &Db, id: i32, cents: i64) -> Charge {
        let mut tx = db.transaction().await.unwrap();
        let customer = tx.query_one(self.first, &[&id]).await.unwrap().get(0);
        let balance = tx.query_one(BALANCE, &[&id]).await.unwrap().get(0);
        assert_eq!(tx.execute(CHARGE, &[&id, &cents]).await.unwrap(), 1);
        tx.commit().await.unwrap();
        Charge { customer, balance, cents }
    }

    /// Runs it through deadpool, with cached statements.
    pub async fn on_deadpool(self, pool: &Pool, id: i32, cents: i64) -> Charge {
        let mut client = pool.get().await.unwrap();
        let tx = client.transaction().await.unwrap();
        let prepared = async |sql| tx.prepare_cached(sql).await.unwrap();
        let customer = tx.query_one(&prepared(self.first).await, &[&id]).await.unwrap().get(0);
        let balance = tx.query_one(&prepared(BALANCE).await, &[&id]).await.unwrap().get(0);
        assert_eq!(tx.execute(&prepared(CHARGE).await, &[&id, &cents]).await.unwrap(), 1);
        tx.commit().await.unwrap();
        Charge { customer, balance, cents }
    }
}

/// The id of the customer whose turn it is.
pub fn customer(turn: u32) -> i32 {
    (turn % 1000 + 1) as i32
}

/// A pool of igo's default size.
pub fn deadpool(url: &str, wait_timeout: Option<Duration>) -> Pool {
    let pool = Pool::builder(Manager::new(url.parse().unwrap(), NoTls)).max_size(POOL_SIZE);
    pool.runtime(Runtime::Tokio1).wait_timeout(wait_timeout).build().unwrap()
}
