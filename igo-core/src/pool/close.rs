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
        &self.shared.options.plugin
    }

    fn layer(&self) -> Layer {
        self.shared.options.layer
    }

    fn closes_in_parallel(&self) -> bool {
        true
    }

    async fn close(&self, cx: &Context) -> Result {
        let allowed = match cx.deadline() {
            Some(deadline) => deadline.duration_since(Instant::now()),
            None => CANCEL_RESERVE,
        };
        let kept_back = CANCEL_RESERVE.min(allowed / 2);
        let shared = &self.shared;
        let sockets = &shared.sockets;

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

        let borrowed = Blockers::among(self.in_flight());
        let unfinished = sockets.unfinished();

        // Cancel running statements, so that borrowers return their connections for a clean close.
        // The next step deals with those that do not.
        let cancelled = async { tokio::join!(sockets.interrupt(), ended()) };
        let _ = timeout(kept_back / 3, cancelled).await;

        // A borrower that kept its connection may have sent another statement. So drop the
        // connection tasks, after which no more can be sent, and cancel again. If even that takes
        // too long, nothing is left to try.
        sockets.sever();
        let cancelled = async { tokio::join!(sockets.interrupt(), sockets.closed()) };
        let _ = timeout(kept_back / 3, cancelled).await;

        let lines: Vec<_> = borrowed.oldest.into_iter().filter_map(|item| item.location).collect();
        match (borrowed.total, unfinished) {
            // Only an attempt to connect was left, and giving that up loses nothing.
            (0, 0) => Ok(()),
            (0, _) => bail!("cut {unfinished} connection(s) on which the server did not answer"),
            (total, _) => bail!("cut {total} connection(s) still borrowed at {}", lines.join(", ")),
        }
    }

    async fn check(&self) -> Result {
        self.check_a_connection().await
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.shared.stock.lock().loans()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let stock = self.shared.stock.lock();
        let idle = stock.idle() as f64;
        let lent = stock.lent() as f64;
        let max_size = f64::from(self.shared.options.max_size);
        let [waits, waited] = self.shared.waits.gauges();
        vec![
            Gauge::new("pool_connections", "Open connections.", idle + lent),
            Gauge::new("pool_in_use", "Borrowed connections.", lent),
            Gauge::new("pool_max_size", "The maximum number of connections.", max_size),
            waits,
            waited,
        ]
    }
}

impl<M: ManageConnection> Pool<M> {
    async fn all_returned(&self) {
        loop {
            let changed = self.shared.changed.notified();
            if self.shared.stock.lock().lent() == 0 {
                return;
            }
            changed.await;
        }
    }
}
