//! What is known about one connection, shared by its task, its handlers and the server.

use std::{
    net::{Shutdown, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
    time::Duration,
};

use igo_core::InFlight;
use parking_lot::{Mutex, MutexGuard};
use socket2::SockRef;
use tokio::{net::TcpStream, time::Instant};

use super::{
    Server, kernel,
    life::{Life, Look, State},
    requests::Slot,
    stall::Progress,
};

tokio::task_local! {
    /// The connection whose handler is being polled. A request extension would cost an allocation.
    pub(crate) static CURRENT: Arc<Connection>;
}

pub(crate) struct Connection {
    pub(crate) server: Arc<Server>,
    pub(crate) peer: SocketAddr,
    key: usize,
    /// Whether the task keeps its own time. Until then it has no timer, and pays for none.
    alerted: AtomicBool,
    inner: Mutex<Inner>,
}

pub(super) struct Inner {
    pub(super) life: Life,
    /// Taken when the connection closes, which a handler may outlive.
    pub(super) stream: Option<TcpStream>,
    pub(super) task: Waker,
    /// hyper has the socket, or has passed it on in an upgrade.
    pub(super) lent: bool,
    pub(super) upgraded: bool,
    pub(super) peer_closed: bool,
    pub(super) had_body: bool,
    pub(super) unsafe_request: UnsafeRequest,
    /// A read has found nothing since the sweep last cleared this.
    pub(super) wants_input: bool,
    pub(super) written: u64,
    pub(super) progress: Progress,
    /// How long a drain waits for what has been written to leave, if not up to the cut.
    pub(super) tail_limit: Option<Instant>,
    /// HTTP/1 only ever needs the first.
    pub(super) slots: Vec<Slot>,
}

/// How far an HTTP/1 request with an unsafe method (POST, PUT, …) has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum UnsafeRequest {
    None,
    Running,
    Answered,
}

impl Inner {
    pub(super) fn look(&self, tail: bool) -> Look {
        kernel::look(self.stream.as_ref(), tail)
    }
}

impl Connection {
    pub(super) fn register(server: &Arc<Server>, stream: TcpStream, peer: SocketAddr) -> Arc<Self> {
        let inner = Inner {
            life: Life::new(Instant::now()),
            stream: Some(stream),
            task: Waker::noop().clone(),
            lent: false,
            upgraded: false,
            peer_closed: false,
            had_body: false,
            unsafe_request: UnsafeRequest::None,
            wants_input: false,
            written: 0,
            progress: Progress::default(),
            tail_limit: None,
            slots: Vec::with_capacity(1),
        };
        server.connections.add(|key| Self {
            server: server.clone(),
            peer,
            key,
            // Read under the registry's lock: either the drain sees this connection, or it the drain.
            alerted: AtomicBool::new(server.drain.get().is_some()),
            inner: Mutex::new(inner),
        })
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock()
    }

    pub(super) fn alert(&self) {
        self.alerted.store(true, Ordering::Release);
        self.lock().task.wake_by_ref();
    }

    #[inline]
    pub(super) fn is_alerted(&self) -> bool {
        self.alerted.load(Ordering::Acquire)
    }

    /// Tells the peer at once, even if a handler is blocking the connection's task.
    pub(super) fn sever(&self) {
        if let Some(stream) = &self.lock().stream {
            let _already_closed = SockRef::from(stream).shutdown(Shutdown::Both);
        }
        self.alert();
    }

    /// Drops a peer that has stalled. The reset frees what the kernel holds for it, and shows the
    /// peer that its reply is not whole.
    pub(super) fn reset(&self, reason: &str) {
        let mut inner = self.lock();
        inner.progress.is_over = true;
        if let Some(stream) = &inner.stream {
            let _already_closed = SockRef::from(stream).set_linger(Some(Duration::ZERO));
        }
        let request = inner.slots.first().map(Slot::name);
        drop(inner);
        tracing::info!(target: "igo", peer = %self.peer, request, "dropped a client: {reason}");
        self.sever();
    }

    pub(crate) fn refuses_streams(&self) -> bool {
        self.is_alerted() && self.lock().life.refuses_streams()
    }

    /// Makes a drain give up at `limit` on what has been written, unless the peer is reading it.
    pub(crate) fn limit_tail(&self, limit: Instant) {
        self.lock().tail_limit = Some(limit);
    }

    pub(super) fn in_flight(&self) -> Vec<InFlight> {
        let inner = self.lock();
        let is_open = inner.stream.is_some() && !inner.peer_closed;
        let note = if is_open { "" } else { " (connection closed)" };
        let open = inner.slots.iter().filter(|slot| slot.is_open());
        let mut items: Vec<_> = open.map(|slot| slot.in_flight(note)).collect();
        if items.is_empty() {
            let last = |note| inner.slots.first().map(|slot| slot.in_flight(note));
            items.extend(match (inner.life.state, self.server.drain.get()) {
                _ if inner.upgraded => last(" (upgraded)"),
                (State::Sending | State::Tail, _) if inner.stream.is_some() => {
                    last(" (sending the reply)")
                }
                (_, Some(drain)) if inner.life.is_resting() && inner.look(false).unread > 0 => {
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
