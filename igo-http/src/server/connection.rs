//! What is known about one connection, shared by its task, its handlers and the server.

use std::{
    net::{Shutdown, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Waker,
};

use hyper::{Method, StatusCode};
use igo_core::InFlight;
use parking_lot::{Mutex, MutexGuard};
use socket2::SockRef;
use tokio::{net::TcpStream, time::Instant};

use super::{
    LINGER, Server,
    life::{Life, State},
};

/// A path is named in the log up to this many bytes.
const NAMED_PATH: usize = 200;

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
    /// The request has a body, and a handler that must not be cut short and has yet to answer.
    pub(super) feeds_handler: bool,
    pub(super) written: usize,
    /// Reused, so that naming a request allocates nothing. HTTP/1 only ever needs the first.
    slots: Vec<Slot>,
}

struct Slot {
    holds: u32,
    method: Method,
    path: String,
    since: Instant,
}

impl Inner {
    #[cold]
    fn add_slot(&mut self) -> usize {
        let since = self.life.active;
        self.slots.push(Slot { holds: 0, method: Method::GET, path: String::new(), since });
        self.slots.len() - 1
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
            feeds_handler: false,
            written: 0,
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

    /// Whether an HTTP/2 peer has had ample time to see the GOAWAY.
    pub(crate) fn has_outstayed_drain(&self) -> bool {
        self.server.drain.get().is_some_and(|drain| drain.began.elapsed() > LINGER)
    }

    /// Records a request, which is in flight until the last clone of the result is dropped.
    #[inline(always)]
    pub(crate) fn begin(self: &Arc<Self>, method: &Method, path: &str, has_body: bool) -> Exchange {
        let inner = &mut *self.lock();
        inner.life.request_began();
        (inner.had_body, inner.feeds_handler) = (has_body, has_body && !method.is_safe());
        let since = inner.life.active;
        let free = inner.slots.iter().position(|slot| slot.holds == 0);
        let free = free.unwrap_or_else(|| inner.add_slot());
        let slot = &mut inner.slots[free];
        (slot.holds, slot.since) = (1, since);
        if slot.method != *method {
            slot.method.clone_from(method);
        }
        slot.path.clear();
        slot.path.push_str(&path[..path.floor_char_boundary(NAMED_PATH)]);
        let (slot, http2) = (free as u32, inner.life.http2);
        Exchange { connection: self.clone(), slot, http2, has_body }
    }

    pub(super) fn in_flight(&self) -> Vec<InFlight> {
        let inner = self.lock();
        let name = |slot: &Slot, note| {
            InFlight::new(format!("{} {}{note}", slot.method, slot.path), slot.since.elapsed())
        };
        let is_open = inner.stream.is_some() && !inner.peer_closed;
        let note = if is_open { "" } else { " (connection closed)" };
        let open = inner.slots.iter().filter(|slot| slot.holds > 0);
        let mut items: Vec<_> = open.map(|slot| name(slot, note)).collect();
        if let (true, Some(last)) = (items.is_empty(), inner.slots.first()) {
            let sending = matches!(inner.life.state, State::Sending | State::Tail);
            if inner.upgraded {
                items.push(name(last, " (upgraded)"));
            } else if sending && inner.stream.is_some() {
                items.push(name(last, " (sending the reply)"));
            }
        }
        items
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.server.connections.remove(self.key);
    }
}

/// One request in flight.
pub(crate) struct Exchange {
    pub(crate) connection: Arc<Connection>,
    slot: u32,
    pub(crate) http2: bool,
    has_body: bool,
}

impl Exchange {
    #[inline]
    pub(crate) fn answered(&self) {
        if self.has_body {
            self.connection.lock().feeds_handler = false;
        }
    }

    /// The reply hands the connection over to another protocol.
    pub(crate) fn upgrade(&self) {
        let mut inner = self.connection.lock();
        (inner.upgraded, inner.life.state) = (true, State::Upgraded);
    }

    /// Method and path, never the query string.
    pub(crate) fn name(&self) -> String {
        let slot = &self.connection.lock().slots[self.slot as usize];
        format!("{} {}", slot.method, slot.path)
    }

    pub(crate) fn log_access(&self, status: StatusCode) {
        let since = self.connection.lock().slots[self.slot as usize].since;
        tracing::info!(
            target: "igo::access",
            status = status.as_u16(),
            duration_ms = since.elapsed().as_micros() as f64 / 1000.0,
            peer = %self.connection.peer,
            "{}", self.name()
        );
    }
}

impl Clone for Exchange {
    fn clone(&self) -> Self {
        self.connection.lock().slots[self.slot as usize].holds += 1;
        Self { connection: self.connection.clone(), ..*self }
    }
}

impl Drop for Exchange {
    #[inline]
    fn drop(&mut self) {
        let inner = &mut *self.connection.lock();
        let slot = &mut inner.slots[self.slot as usize];
        slot.holds -= 1;
        if slot.holds == 0 {
            inner.life.request_ended();
            // An HTTP/2 stream has a task of its own, so the connection's would not notice.
            if self.http2 && inner.life.state == State::Sending {
                inner.task.wake_by_ref();
            }
        }
    }
}
