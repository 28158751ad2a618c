//! The state of one connection, shared by its task, its handlers and the server.
//!
//! [`life`] decides when a connection ends, and knows nothing of sockets. [`transport`] owns the
//! socket, and [`requests`] tracks the requests in flight on it. [`watch`] enforces its deadlines,
//! [`departure`] detects a client that has disconnected, and [`stall`] one that has stalled.
//! [`registry`] lists all of a server's connections, and [`sweep`] checks them periodically.

mod close;
mod departure;
mod handshake;
mod kernel;
mod life;
mod registry;
mod requests;
mod socket;
mod stall;
mod state;
mod sweep;
mod transport;
mod watch;

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
};

use igo_core::InFlight;
use parking_lot::{Mutex, MutexGuard};
use tokio::{net::TcpStream, time::Instant};

pub(crate) use self::{
    departure::{Departure, Pause},
    life::Drain,
    requests::{Exchange, Queued},
    socket::Socket,
    state::ServerState,
    watch::Watch,
};
use self::{
    life::{Life, State},
    requests::Slot,
    stall::Progress,
    transport::Transport,
};

tokio::task_local! {
    /// The connection whose handler is being polled. A request extension would cost an allocation.
    pub(crate) static CURRENT: Arc<Connection>;
}

pub(crate) struct Connection {
    pub(crate) server: Arc<ServerState>,
    pub(crate) peer: SocketAddr,
    key: usize,
    /// Whether the connection's task checks its own deadlines. Until this is set, it has no timer.
    alerted: AtomicBool,
    inner: Mutex<Inner>,
}

struct Inner {
    life: Life,
    transport: Transport,
    task: Waker,
    /// hyper has the socket, or has passed it on in an upgrade.
    lent: bool,
    upgraded: bool,
    peer_closed: bool,
    had_body: bool,
    unsafe_request: UnsafeRequest,
    /// A read has found nothing since the sweep last cleared this.
    wants_input: bool,
    progress: Progress,
    /// When a drain stops waiting for written bytes to be sent. With `None` it waits until the
    /// drain deadline.
    tail_limit: Option<Instant>,
    /// One slot for each concurrent request. HTTP/1 needs only the first.
    slots: Vec<Slot>,
}

/// How far an HTTP/1 request with an unsafe method (POST, PUT, …) has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum UnsafeRequest {
    None,
    Running,
    Answered,
}

impl Connection {
    pub(crate) fn register(
        server: &Arc<ServerState>,
        stream: TcpStream,
        peer: SocketAddr,
    ) -> Arc<Self> {
        let inner = Inner {
            life: Life::new(Instant::now()),
            transport: Transport::new(stream),
            task: Waker::noop().clone(),
            lent: false,
            upgraded: false,
            peer_closed: false,
            had_body: false,
            unsafe_request: UnsafeRequest::None,
            wants_input: false,
            progress: Progress::default(),
            tail_limit: None,
            slots: Vec::with_capacity(1),
        };
        server.connections.add(|key| Self {
            server: server.clone(),
            peer,
            key,
            // This is read under the registry's lock, so a drain that begins now is not missed:
            // either the drain alerts this connection, or we see the drain here.
            alerted: AtomicBool::new(server.drain().is_some()),
            inner: Mutex::new(inner),
        })
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock()
    }

    fn alert(&self) {
        self.alerted.store(true, Ordering::Release);
        self.lock().task.wake_by_ref();
    }

    #[inline]
    fn is_alerted(&self) -> bool {
        self.alerted.load(Ordering::Acquire)
    }

    /// Shuts the socket down at once, even if a handler is blocking the connection's task.
    fn shutdown_both(&self) {
        self.lock().transport.shutdown_both();
        self.alert();
    }

    /// Resets the connection of a peer that has stalled. The reset frees the kernel's buffers, and
    /// shows the peer that the response is incomplete.
    fn reset(&self, reason: &str) {
        let mut inner = self.lock();
        inner.progress.is_over = true;
        inner.transport.reset_on_close();
        let request = inner.slots.first().map(Slot::name);
        drop(inner);
        tracing::info!(target: "igo", peer = %self.peer, request, "dropped a client: {reason}");
        self.shutdown_both();
    }

    pub(crate) fn speaks_http2(&self) {
        self.lock().life.speaks_http2();
    }

    /// Omits TLS's `close_notify` at the close, because a response may be incomplete.
    pub(crate) fn withhold_close_notify(&self) {
        self.lock().transport.withhold_close_notify();
    }

    pub(crate) fn refuses_streams(&self) -> bool {
        self.is_alerted() && self.lock().life.refuses_streams()
    }

    /// Makes a drain stop waiting for unsent bytes at `limit`, unless the peer is still reading.
    pub(crate) fn limit_tail(&self, limit: Instant) {
        self.lock().tail_limit = Some(limit);
    }

    fn in_flight(&self) -> Vec<InFlight> {
        let inner = self.lock();
        let is_open = inner.transport.is_open() && !inner.peer_closed;
        let note = if is_open { "" } else { " (connection closed)" };
        let open = inner.slots.iter().filter(|slot| slot.is_open());
        let mut items: Vec<_> = open.map(|slot| slot.in_flight(note)).collect();
        if items.is_empty() {
            let last = |note| inner.slots.first().map(|slot| slot.in_flight(note));
            items.extend(match (inner.life.state(), self.server.drain()) {
                _ if inner.upgraded => last(" (upgraded)"),
                (State::Sending | State::Tail, _) if inner.transport.is_open() => {
                    last(" (sending the reply)")
                }
                (_, Some(drain))
                    if inner.life.is_idle() && inner.transport.status(false).unread > 0 =>
                {
                    Some(InFlight::new("a request that has not been read", drain.began.elapsed()))
                }
                _ => None,
            });
        }
        items
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.server.connections.remove(self.key);
    }
}
