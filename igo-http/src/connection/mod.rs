//! One connection, as its task, its handlers and the server share it.
//!
//! [`life`] decides when a connection ends, and knows nothing of sockets. [`transport`] has the
//! socket, and [`requests`] what is in flight on it. [`watch`] keeps its time, [`departure`] notices
//! that its client has gone and [`stall`] that it is stuck. [`registry`] knows all of a server's
//! connections, and [`sweep`] visits them.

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
    /// Whether the task keeps its own time. Until then it has no timer, and pays for none.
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
    /// How long a drain waits for what has been written to leave, if not up to the cut.
    tail_limit: Option<Instant>,
    /// HTTP/1 only ever needs the first.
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
            // Read under the registry's lock: either the drain sees this connection, or it the drain.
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

    /// Tells the peer at once, even if a handler is blocking the connection's task.
    fn sever(&self) {
        self.lock().transport.sever();
        self.alert();
    }

    /// Drops a peer that has stalled. The reset frees what the kernel holds for it, and shows the
    /// peer that its reply is not whole.
    fn reset(&self, reason: &str) {
        let mut inner = self.lock();
        inner.progress.is_over = true;
        inner.transport.reset_on_close();
        let request = inner.slots.first().map(Slot::name);
        drop(inner);
        tracing::info!(target: "igo", peer = %self.peer, request, "dropped a client: {reason}");
        self.sever();
    }

    pub(crate) fn speaks_http2(&self) {
        self.lock().life.speaks_http2();
    }

    /// A reply may have been cut short.
    pub(crate) fn withhold_close_notify(&self) {
        self.lock().transport.withhold_close_notify();
    }

    pub(crate) fn refuses_streams(&self) -> bool {
        self.is_alerted() && self.lock().life.refuses_streams()
    }

    /// Makes a drain give up at `limit` on what has been written, unless the peer is reading it.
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
                    if inner.life.is_resting() && inner.transport.look(false).unread > 0 =>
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
