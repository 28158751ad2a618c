//! The pool's `Plugin` implementation, most of which is `close`.

use std::time::Duration;

use anyhow::bail;
use async_trait::async_trait;
use bb8::ManageConnection;
use tokio::time::{Instant, timeout};

use super::Pool;
use crate::{Blockers, Context, Gauge, InFlight, Layer, Plugin, Result};

/// The most time that `close` reserves for cancelling what still runs on the server.
const CANCEL_RESERVE: Duration = Duration::from_secs(1);

#[async_trait]
impl<M: ManageConnection> Plugin for Pool<M> {
    fn name(&self) -> &str {
        &self.0.options.plugin
    }

    fn layer(&self) -> Layer {
        self.0.options.layer
    }

    fn closes_in_parallel(&self) -> bool {
        true
    }

    async fn close(&self, cx: &Context) -> Result {
        let allowed = cx
            .deadline()
            .map_or(CANCEL_RESERVE, |deadline| deadline.duration_since(Instant::now()));
        let kept_back = CANCEL_RESERVE.min(allowed / 2);
        let (shared, sockets) = (&self.0, &self.0.sockets);

        shared.permits.close();
        let idle = shared.stock.lock().close();
        drop(idle);
        shared.changed.notify_waiters();
        let ended = || async {
            self.all_returned().await;
            sockets.closed().await;
        };
        if timeout(allowed - kept_back, ended()).await.is_ok() {
            return Ok(());
        }

        // Cancel running statements, so that borrowers return their connections for a clean close.
        let (borrowed, unfinished) = (Blockers::among(self.in_flight()), sockets.unfinished());
        let _stuck =
            timeout(kept_back / 3, async { tokio::join!(sockets.interrupt(), ended()) }).await;
        // A borrower that kept its connection may have sent another statement. So drop the
        // connection tasks, after which no more can be sent, and cancel again.
        sockets.sever();
        let _stuck =
            timeout(kept_back / 3, async { tokio::join!(sockets.interrupt(), sockets.closed()) })
                .await;

        let lines: Vec<_> = borrowed.oldest.into_iter().filter_map(|item| item.location).collect();
        match (borrowed.total, unfinished) {
            // Only an attempt to connect was left, and giving that up loses nothing.
            (0, 0) => Ok(()),
            (0, _) => bail!("cut {unfinished} connection(s) on which the server did not answer"),
            (total, _) => bail!("cut {total} connection(s) still borrowed at {}", lines.join(", ")),
        }
    }

    async fn check(&self) -> Result {
        let mut connection = self.get().await?;
        // If the check fails, or is dropped on a timeout, the connection is discarded.
        connection.should_discard = true;
        self.0.manager.is_valid(&mut connection).await.map_err(self.0.to_error)?;
        connection.should_discard = false;
        Ok(())
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.0.stock.lock().loans()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let stock = self.0.stock.lock();
        let (idle, lent) = (stock.idle() as f64, stock.lent() as f64);
        let [waits, waited] = self.0.waits.gauges();
        vec![
            Gauge::new("pool_connections", "Open connections.", idle + lent),
            Gauge::new("pool_in_use", "Borrowed connections.", lent),
            Gauge::new(
                "pool_max_size",
                "The maximum number of connections.",
                self.0.options.max_size.into(),
            ),
            waits,
            waited,
        ]
    }
}

impl<M: ManageConnection> Pool<M> {
    async fn all_returned(&self) {
        loop {
            let changed = self.0.changed.notified();
            if self.0.stock.lock().lent() == 0 {
                return;
            }
            changed.await;
        }
    }
}
