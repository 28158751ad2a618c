//! Orders in PostgreSQL, with Redis in front of the reads.

use std::time::Duration;

use igo_cache::Cache;
use igo_core::Result;
use igo_db::{Db, Row, Transaction};

use crate::order::{NewOrder, Order};

const CACHE_TTL: Duration = Duration::from_secs(60);

/// Reads and writes orders.
#[derive(Clone)]
pub struct Store {
    db: Db,
    cache: Cache,
}

impl Store {
    /// A store on these two pools.
    pub fn new(db: Db, cache: Cache) -> Self {
        Self { db, cache }
    }

    /// Saves an order that has been validated.
    pub async fn create(tx: &mut Transaction, new: &NewOrder) -> Result<Order> {
        let sql = "insert into orders (item, quantity, unit_cents, total_cents)
                   values ($1, $2, $3, $2::integer * $3::integer::bigint) returning *";
        let row = tx.query_one(sql, &[&new.item, &new.quantity, &new.unit_cents]).await?;
        Ok(order_from_row(row))
    }

    /// Reads an order through the cache. A miss is not cached, since that id may soon exist.
    pub async fn find(&self, id: i64) -> Result<Option<Order>> {
        if let Some(cached) = self.cache.get(&cache_key(id)).await? {
            return Ok(Some(cached));
        }
        let sql = "select * from orders where id = $1";
        let found = self.db.query_opt(sql, &[&id]).await?.map(order_from_row);
        if let Some(order) = &found {
            self.cache.set(&cache_key(id), order, CACHE_TTL).await?;
        }
        Ok(found)
    }

    /// Records that the webhook's receiver has accepted an order.
    pub async fn mark_delivered(tx: &mut Transaction, id: i64) -> Result {
        let sql = "update orders set delivered_at = now() where id = $1";
        tx.execute(sql, &[&id]).await?;
        Ok(())
    }

    /// Gives old orders their total, in batches that keep locks short. Returns how many.
    pub async fn backfill_totals(&self) -> Result<usize> {
        let sql = "update orders set total_cents = quantity * unit_cents::bigint
                   where id in (select id from orders where total_cents is null limit 1000)
                   returning id";
        let mut filled = 0;
        loop {
            let batch = self.db.query(sql, &[]).await?;
            if batch.is_empty() {
                return Ok(filled);
            }
            filled += batch.len();
            for row in batch {
                self.cache.invalidate(&cache_key(row.get("id"))).await;
            }
        }
    }
}

fn cache_key(id: i64) -> String {
    format!("order:{id}")
}

fn order_from_row(row: Row) -> Order {
    Order {
        id: row.get("id"),
        item: row.get("item"),
        quantity: row.get("quantity"),
        total_cents: row.get("total_cents"),
    }
}
