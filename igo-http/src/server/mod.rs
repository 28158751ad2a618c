//! A listener and its connections.
//!
//! [`life`] decides when a connection ends, and knows nothing of sockets. [`connection`] holds one
//! life and its socket, and [`requests`] what is in flight on it. [`task`] serves it, [`watch`] keeps
//! its time, [`departure`] notices that its client has gone and [`stall`] that it is stuck.
//! [`registry`] knows them all, and [`sweep`] visits them all.

mod accept;
mod connection;
mod departure;
mod kernel;
mod life;
mod registry;
mod requests;
mod socket;
mod stall;
mod sweep;
mod task;
mod watch;

use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
};

use igo_core::{Context, Handle, InFlight, Result};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::sync::CancellationToken;

use self::{
    accept::Acceptor,
    life::{LINGER, Timing},
    registry::Registry,
};
pub(crate) use self::{
    connection::{CURRENT, Connection},
    life::Drain,
    requests::{Exchange, Queued},
};
use crate::{HttpService, settings::Settings};

/// Starts the task of one connection. It hides the service's type from everything else.
type Launch = Box<dyn Fn(Arc<Connection>) + Send>;

pub(crate) struct Server {
    pub(crate) app: Handle,
    pub(crate) settings: Settings,
    pub(crate) connections: Registry,
    /// One permit for each handler that runs on without its client.
    pub(crate) detached: Arc<Semaphore>,
    pub(crate) draining: CancellationToken,
    pub(crate) cut: CancellationToken,
    drain: OnceLock<Drain>,
    requests_cut: OnceLock<usize>,
    launch: Mutex<Option<Launch>>,
    acceptor: Mutex<Option<Acceptor>>,
}

impl Server {
    pub(crate) fn new(app: Handle, settings: Settings, service: impl HttpService) -> Arc<Self> {
        let launch = move |connection| task::spawn(connection, service.clone());
        Arc::new(Self {
            app,
            connections: Registry::default(),
            detached: Arc::new(Semaphore::new(settings.max_detached.min(Semaphore::MAX_PERMITS))),
            settings,
            draining: CancellationToken::new(),
            cut: CancellationToken::new(),
            drain: OnceLock::new(),
            requests_cut: OnceLock::new(),
            launch: Mutex::new(Some(Box::new(launch))),
            acceptor: Mutex::default(),
        })
    }

    pub(crate) fn listen(self: &Arc<Self>, cx: &Context) -> Result<SocketAddr> {
        let listener = cx.listen(&self.settings.host, self.settings.port)?;
        let address = listener.socket().local_addr()?;
        let launch = self.launch.lock().take().expect("a plugin starts once");
        *self.acceptor.lock() = Some(Acceptor::new(self, listener, launch)?);
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(accept::run(self.clone())));
        tokio::spawn(self.cut.clone().run_until_cancelled_owned(self.clone().enforce_limits()));
        Ok(address)
    }

    /// The drain that the settings ask for, beginning now, within the time of the step `cx`.
    pub(crate) fn drain_within(&self, cx: &Context) -> Drain {
        Drain::new(Instant::now(), cx.deadline()).waiting(self.settings.idle_grace, cx.linger())
    }

    /// Begins the drain, unless one has begun, and resolves once the listener is closed.
    pub(crate) async fn stop_accepting(self: &Arc<Self>, drain: Drain) {
        self.drain.get_or_init(|| drain);
        self.draining.cancel();
        self.connections.all().iter().for_each(|connection| connection.alert());
        let acceptor = self.acceptor.lock().take();
        if let Some(acceptor) = acceptor {
            acceptor.close(self).await;
        }
    }

    /// Closes every connection at once, and tells how many there were. A second call finds none.
    pub(crate) fn cut(&self) -> usize {
        if self.requests_cut.set(self.in_flight().len()).is_err() {
            return 0;
        }
        self.cut.cancel();
        self.draining.cancel();
        *self.acceptor.lock() = None;
        let connections = self.connections.all();
        connections.iter().for_each(|connection| connection.sever());
        connections.len()
    }

    pub(crate) fn requests_cut(&self) -> usize {
        self.requests_cut.get().copied().unwrap_or(0)
    }

    pub(crate) fn in_flight(&self) -> Vec<InFlight> {
        self.connections.all().iter().flat_map(|connection| connection.in_flight()).collect()
    }

    /// Until when to wait for a peer from now on: [`LINGER`], but never up to the cut.
    pub(crate) fn patience(&self) -> Instant {
        let until = Instant::now() + LINGER;
        self.drain.get().map_or(until, |drain| drain.bound(until))
    }

    fn timing(&self, drain: Option<Drain>) -> Timing {
        let Settings { idle_grace, head_timeout, idle_timeout, .. } = self.settings;
        Timing { idle_grace, head_timeout, idle_timeout, drain }
    }
}
