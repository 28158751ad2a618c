//! The pool as a plugin, and above all its close.

use std::time::Duration;

use anyhow::bail;
use async_trait::async_trait;
use bb8::ManageConnection;
use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use super::{Pool, gate::Gated};
use crate::{Blockers, Context, Gauge, InFlight, Layer, Plugin, Result};

/// The most that a close keeps back from its time, to stop what still runs on the server.
const CANCELLING: Duration = Duration::from_secs(1);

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
        let allowed = cx.deadline().map_or(CANCELLING, |cut| cut.duration_since(Instant::now()));
        let kept_back = CANCELLING.min(allowed / 2);
        let (shared, sockets) = (&self.0, &self.0.gate.sockets);

        shared.turns.close();
        shared.gate.closed.cancel();
        let bb8 = shared.bb8.write().take();
        let drop_idle = || bb8.iter().for_each(drop_idle);
        drop_idle();
        let ended = || async {
            shared.borrowed.seal_when_idle().await;
            drop_idle();
            sockets.closed().await;
        };
        if timeout(allowed - kept_back, ended()).await.is_ok() {
            return Ok(());
        }

        // A borrower whose statement is cancelled gives its connection back, to be closed politely.
        let (borrowed, unfinished) = (Blockers::among(self.in_flight()), sockets.unfinished());
        let _stuck =
            timeout(kept_back / 3, async { tokio::join!(sockets.interrupt(), ended()) }).await;
        // One who does not may have sent another statement, so cancel again when no more can follow.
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
        self.0.gate.check(&mut connection).await
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.0.borrowed.list()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let state = self.0.bb8.read().as_ref().map(bb8::Pool::state);
        let (open, idle) =
            state.map_or((0, 0), |state| (state.connections, state.idle_connections));
        vec![
            Gauge::new("pool_connections", "Open connections.", open.into()),
            Gauge::new("pool_in_use", "Borrowed connections.", (open - idle).into()),
            Gauge::new("pool_max_size", "The most connections.", self.0.options.max_size.into()),
        ]
    }
}

/// Borrows and returns each idle connection: behind a closed gate, that drops it.
fn drop_idle<M: ManageConnection>(bb8: &bb8::Pool<Gated<M>>) {
    while bb8.state().idle_connections > 0 && bb8.get().now_or_never().is_some() {}
}
