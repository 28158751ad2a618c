//! A periodic sweep over all connections, which replaces a timer on each of them.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::ServerState;
use crate::tls::Session;

impl ServerState {
    /// Enforces the timeouts of every connection, for as long as this future is polled.
    pub(crate) async fn enforce_limits(self: Arc<Self>) {
        let it = &self.settings;
        let limits = [it.head_timeout, it.idle_timeout, it.stall_timeout, it.keepalive];
        let quarters = limits.into_iter().filter(|limit| !limit.is_zero()).map(|limit| limit / 4);
        let period = quarters.fold(Duration::from_secs(1), Duration::min);
        loop {
            sleep(period).await;
            let (timing, now) = (self.timing(None), Instant::now());
            let lacks_permits = self
                .tls
                .as_ref()
                .is_some_and(|tls| tls.handshake_permits().available_permits() == 0);
            for connection in self.connections.all() {
                let mut inner = connection.lock();
                // Evict stalled handshakes, to free their permits for connections that are waiting.
                if lacks_permits && inner.transport.tls().is_some_and(Session::is_handshaking) {
                    inner.life.evict();
                }
                if inner.life.ask_to_park(now) {
                    inner.task.wake_by_ref();
                }
                let stall = inner.sample(&self.settings, period);
                let has_expired = inner.life.deadline(&timing).is_some_and(|due| due <= now);
                let is_due = has_expired || inner.life.is_evicted();
                drop(inner);
                if let Some(stall) = stall {
                    connection.reset(stall.reason());
                } else if is_due {
                    connection.alert();
                }
            }
        }
    }

    /// Closes up to `count` of the connections that have been idle longest, and returns whether
    /// there were any. As in a drain, a connection stays open if it has a request or was active
    /// within `http.idle_grace`.
    pub(crate) fn evict_idle(&self, count: usize) -> bool {
        let now = Instant::now();
        let idle = self.connections.all().into_iter().filter_map(|connection| {
            let inner = connection.lock();
            let life = &inner.life;
            let is_spare = life.is_idle() && !life.is_evicted() && inner.transport.is_open();
            let since = Some(life.last_active()).filter(|_| is_spare);
            drop(inner);
            Some((since.filter(|since| *since + self.settings.idle_grace <= now)?, connection))
        });
        let mut idle: Vec<_> = idle.collect();
        idle.sort_unstable_by_key(|(since, _)| *since);
        for (_, connection) in idle.iter().take(count) {
            connection.lock().life.evict();
            connection.alert();
        }
        !idle.is_empty()
    }
}
