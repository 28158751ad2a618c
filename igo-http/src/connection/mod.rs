//! The state of one connection, shared by its task, its handlers and the server.
//!
//! [`life`] decides when a connection ends, and knows nothing of sockets. [`transport`] owns the
//! socket, and [`requests`] tracks the requests in flight on it. [`watch`] enforces its deadlines,
//! [`departure`] detects a client that has disconnected, and [`stall`] one that has stalled.
//! [`registry`] lists all of a server's connections, and [`sweep`] checks them periodically.
//! [`ending`] says why a connection ended, and [`close`] closes it. [`traffic`] lets a new
//! connection extend the shutdown's delay, and [`request_body`] tells when a body has ended.

mod close;
mod departure;
mod ending;
mod handshake;
mod kernel;
mod life;
mod registry;
mod request_body;
mod requests;
mod socket;
mod stall;
mod state;
mod sweep;
mod traffic;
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
    ending::Ending,
    life::{Drain, Limit},
    request_body::RequestBody,
    requests::{Exchange, Queued},
    socket::Socket,
    state::ServerState,
    watch::Watch,
};
use self::{
    life::{Life, State},
    requests::Slot,
    stall::{Progress, Stall},
    transport::Transport,
};

tokio::task_local! {
    /// The connection whose handler is being polled. A request extension would cost an allocation.
    pub(crate) static CURRENT: Arc<Connection>;
}

pub(crate) struct Connection {
    pub(crate) server: Arc<ServerState>,
    pub(crate) peer: SocketAddr,
    /// Its key in the server's registry.
    key: usize,
    /// Whether the connection's task checks its own deadlines. Until this is set, it has no timer.
    alerted: AtomicBool,
    inner: Mutex<Inner>,
}

struct Inner {
    life: Life,
    transport: Transport,
    /// Wakes the connection's task.
    task: Waker,
    /// hyper has the socket, or has passed it on in an upgrade.
    lent: bool,
    upgraded: bool,
    peer_closed: bool,
    /// Whether the last request had a body.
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

    /// Makes the connection's task check its own deadlines from now on.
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
    fn reset(&self, stall: Stall) {
        let mut inner = self.lock();
        inner.progress.reset_for = Some(stall);
        inner.transport.reset_on_close();
        drop(inner);
        self.log_stall(stall);
        self.shutdown_both();
    }

    pub(crate) fn switch_to_http2(&self) {
        self.lock().life.switch_to_http2();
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
        let open_slots = inner.slots.iter().filter(|slot| slot.is_open());
        let mut items: Vec<_> = open_slots.map(|slot| slot.in_flight(note)).collect();
        if items.is_empty() {
            items.extend(inner.work_without_a_request(self.server.drain()));
        }
        items
    }
}

impl Inner {
    /// What a drain waits for on a connection that has no request in flight.
    fn work_without_a_request(&self, drain: Option<&Drain>) -> Option<InFlight> {
        if self.upgraded {
            return Some(self.slots.first()?.in_flight(" (upgraded)"));
        }
        if matches!(self.life.state(), State::Sending | State::Tail) && self.transport.is_open() {
            return Some(self.slots.first()?.in_flight(" (sending the reply)"));
        }
        // A client that has given up, as kubelet does with a probe, waits for nothing.
        if let Some(drain) = drain
            && self.life.is_idle()
            && self.transport.status().unread > 0
            && !self.transport.has_peer_closed()
        {
            return Some(InFlight::new("a request that has not been read", drain.began.elapsed()));
        }
        None
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.server.connections.remove(self.key);
    }
}
