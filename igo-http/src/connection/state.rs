//! What all the connections of one server share.

use std::sync::{Arc, OnceLock};

use igo_core::{Handle, InFlight};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    Connection,
    life::{Drain, LINGER, Timing},
    registry::Registry,
};
use crate::{settings::Settings, throttle::Throttles, tls::Tls};

pub(crate) struct ServerState {
    pub(crate) app: Handle,
    pub(crate) settings: Settings,
    pub(crate) tls: Option<Tls>,
    pub(crate) connections: Registry<Connection>,
    /// One permit for each handler that keeps running after its client has disconnected.
    pub(crate) detached: Arc<Semaphore>,
    pub(crate) throttles: Throttles,
    /// Cancelled when the drain begins.
    pub(crate) draining: CancellationToken,
    /// Cancelled shortly before the drain deadline, while a stream can still be ended cleanly.
    pub(crate) last_call: CancellationToken,
    /// Cancelled when whatever is left must be dropped.
    pub(crate) cut: CancellationToken,
    drain: OnceLock<Drain>,
    requests_cut: OnceLock<usize>,
}

impl ServerState {
    pub(crate) fn new(app: Handle, settings: Settings, tls: Option<Tls>) -> Arc<Self> {
        Arc::new(Self {
            app,
            connections: Registry::default(),
            detached: Arc::new(Semaphore::new(settings.max_detached.min(Semaphore::MAX_PERMITS))),
            settings,
            tls,
            throttles: Throttles::default(),
            last_call: CancellationToken::new(),
            draining: CancellationToken::new(),
            cut: CancellationToken::new(),
            drain: OnceLock::new(),
            requests_cut: OnceLock::new(),
        })
    }

    /// Begins the drain, unless one has begun.
    pub(crate) fn begin_drain(&self, drain: Drain) {
        self.drain.get_or_init(|| drain);
        self.draining.cancel();
        for connection in self.connections.all() {
            connection.alert();
        }
    }

    /// Resolves once no connection is left. Cancels `last_call` if some are still open shortly
    /// before the drain deadline.
    pub(crate) async fn drained(&self) {
        if let Some(last_call) = self.drain().and_then(Drain::last_call)
            && timeout_at(last_call, self.connections.emptied()).await.is_err()
        {
            self.last_call.cancel();
        }
        self.connections.emptied().await;
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub(super) fn drain(&self) -> Option<&Drain> {
        self.drain.get()
    }

    /// Closes every connection at once, and returns how many there were. A second call returns 0.
    pub(crate) fn cut(&self) -> usize {
        if self.requests_cut.set(self.in_flight().len()).is_err() {
            return 0;
        }
        // List them first, since the cancellation lets some of them end on other threads.
        let connections = self.connections.all();
        self.cut.cancel();
        self.draining.cancel();
        for connection in &connections {
            connection.shutdown_both();
        }
        connections.len()
    }

    pub(crate) fn parked(&self) -> usize {
        self.connections
            .all()
            .iter()
            .filter(|connection| connection.lock().life.is_parked())
            .count()
    }

    pub(crate) fn requests_cut(&self) -> usize {
        self.requests_cut.get().copied().unwrap_or(0)
    }

    pub(crate) fn in_flight(&self) -> Vec<InFlight> {
        self.connections.all().iter().flat_map(|connection| connection.in_flight()).collect()
    }

    /// The deadline for a wait for a peer that starts now: [`LINGER`] from now, but always before
    /// the drain deadline.
    pub(crate) fn wait_limit(&self) -> Instant {
        let until = Instant::now() + LINGER;
        match self.drain() {
            Some(drain) => drain.bound(until),
            None => until,
        }
    }

    pub(super) fn timing(&self, drain: Option<Drain>) -> Timing {
        let Settings { idle_grace, head_timeout, idle_timeout, .. } = self.settings;
        Timing { idle_grace, head_timeout, idle_timeout, drain }
    }
}
