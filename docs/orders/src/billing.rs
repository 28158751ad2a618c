//! Invoices the month's orders, in a job that survives any number of deploys and crashes.

use igo_core::Result;
use igo_jobs::{Job, JobContext, Options};
use serde::{Deserialize, Serialize};

use crate::AppState;

const BATCH_SIZE: i64 = 500;

/// Writes an invoice for each order that has none.
#[derive(Default, Serialize, Deserialize)]
pub struct Bill {
    /// The last order that this run has dealt with.
    after: i64,
}

impl Job for Bill {
    const NAME: &str = "bill";
    type State = AppState;

    async fn run(mut self, state: AppState, cx: JobContext) -> Result {
        let sql = "with written as (
                       insert into invoices (order_id, cents)
                       select id, quantity * unit_cents::bigint from orders
                       where id > $1 and not exists (select from invoices where order_id = orders.id)
                       order by id limit $2
                       returning order_id
                   )
                   select max(order_id) from written";
        loop {
            let mut tx = state.db.transaction().await?;
            let Some(last) = tx.query_one(sql, &[&self.after, &BATCH_SIZE]).await?.get(0) else {
                return cx.complete(tx).await;
            };
            self.after = last;
            // This commits the invoices together with `after`. In a deploy, `?` leaves here.
            cx.checkpoint(tx, &self).await?;
        }
    }

    /// Two runs must never work on the same orders.
    fn options(&self) -> Options {
        Options::new().serial_queue("billing")
    }
}
