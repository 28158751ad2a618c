//! A periodic sweep over all connections, which replaces a timer on each of them.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Connection, ServerState};

/// The longest time between two sweeps.
const MAX_PERIOD: Duration = Duration::from_secs(1);

impl ServerState {
    /// Enforces the timeouts of every connection, for as long as this future is polled.
    pub(crate) async fn enforce_limits(self: Arc<Self>) {
        let period = self.sweep_period();
        loop {
            sleep(period).await;
            self.sweep(period);
        }
    }

    /// A quarter of the shortest limit that is on.
    fn sweep_period(&self) -> Duration {
        let settings = &self.settings;
        let limits = [
            settings.head_timeout,
            settings.idle_timeout,
            settings.stall_timeout,
            settings.keepalive,
        ];
        let shortest = limits.into_iter().filter(|limit| !limit.is_zero()).min();
        shortest.map_or(MAX_PERIOD, |limit| MAX_PERIOD.min(limit / 4))
    }

    fn sweep(&self, period: Duration) {
        let timing = self.timing(None);
        let now = Instant::now();
        let lacks_permits =
            self.tls.as_ref().is_some_and(|tls| tls.handshake_permits().available_permits() == 0);
        for connection in self.connections.all() {
            let mut inner = connection.lock();
            // Evict stalled handshakes, to free their permits for connections that are waiting.
            if lacks_permits && inner.transport.is_handshaking() {
                inner.life.evict();
            }
            if inner.life.ask_to_park(now) {
                inner.task.wake_by_ref();
            }
            let stall = inner.find_stall(&self.settings, period);
            let has_expired = inner.life.deadline(&timing).is_some_and(|due| due <= now);
            let is_due = has_expired || inner.life.is_evicted();
            drop(inner);

            if let Some(stall) = stall {
                connection.reset(stall);
            } else if is_due {
                connection.alert();
            }
        }
    }

    /// Closes up to `count` of the connections that have been idle longest, and returns whether
    /// there were any. As in a drain, a connection stays open if it has a request or was active
    /// within `http.idle_grace`.
    pub(crate) fn evict_idle(&self, count: usize) -> bool {
        let now = Instant::now();
        let mut idle = Vec::new();
        for connection in self.connections.all() {
            if let Some(since) = connection.idle_since()
                && since + self.settings.idle_grace <= now
            {
                idle.push((since, connection));
            }
        }
        idle.sort_unstable_by_key(|(since, _)| *since);
        for (_, connection) in idle.iter().take(count) {
            connection.lock().life.evict();
            connection.alert();
        }
        !idle.is_empty()
    }
}

impl Connection {
    /// Returns `None` if the connection is busy, or is already on its way out.
    fn idle_since(&self) -> Option<Instant> {
        let inner = self.lock();
        let is_idle = inner.life.is_idle() && !inner.life.is_evicted() && inner.transport.is_open();
        is_idle.then_some(inner.life.last_active())
    }
}
