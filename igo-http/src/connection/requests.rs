//! The requests that are in flight on one connection.

use std::{sync::Arc, time::Duration};

use hyper::{
    Method, Request, Version,
    body::{Body, Incoming},
};
use igo_core::InFlight;
use tokio::time::Instant;

use super::{Connection, Inner, ServerState, UnsafeRequest, life::State, traffic};
use crate::{settings::Settings, throttle::throttled};

/// A path is truncated to this many bytes for the log.
const MAX_PATH_BYTES: usize = 200;

/// The record of one request. Slots are reused, so that storing the method and path does not
/// allocate.
pub(super) struct Slot {
    /// How many clones of the request's [`Exchange`] exist. With none, the slot is free.
    holds: u32,
    /// How many of those belong to chunks that wait for HTTP/2 flow control.
    queued: u32,
    /// How long those chunks have waited without a byte being sent.
    blocked: Duration,
    method: Method,
    path: String,
    since: Instant,
}

impl Slot {
    fn free(since: Instant) -> Self {
        Self {
            holds: 0,
            queued: 0,
            blocked: Duration::ZERO,
            method: Method::GET,
            path: String::new(),
            since,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.holds > 0
    }

    pub(super) fn name(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    pub(super) fn in_flight(&self, note: &str) -> InFlight {
        InFlight::new(self.name() + note, self.since.elapsed())
    }

    /// Records that `period` has passed, and returns how long flow control has blocked the
    /// response.
    pub(super) fn blocked_after(&mut self, period: Duration) -> Duration {
        if self.queued == 0 {
            self.blocked = Duration::ZERO;
            return Duration::ZERO;
        }
        // The chunk may have been queued at the very end of this period, so that does not count.
        let before = self.blocked;
        self.blocked += period;
        before
    }
}

impl Inner {
    /// A connection's first request always comes this way, and its later ones seldom do.
    #[cold]
    fn add_slot(&mut self, server: &ServerState, path: &str) -> usize {
        if self.slots.is_empty() {
            traffic::record_first_request(server, path);
        }
        self.slots.push(Slot::free(self.life.last_active()));
        self.slots.len() - 1
    }
}

impl Connection {
    /// A client at the limit holds its further requests back, which looks like a hang to its caller.
    #[cold]
    fn log_stream_limit(&self) {
        let Settings { section, max_streams, .. } = &self.server.settings;
        throttled!(
            self.server.throttles.stream_limit,
            warn!(
                peer = %self.peer,
                "a connection has reached {section}.max_streams ({max_streams}), so its client's further requests must wait"
            )
        );
    }
}

/// A guard for one request, which counts as in flight until the last clone is dropped.
pub(crate) struct Exchange {
    pub(crate) connection: Arc<Connection>,
    slot: u32,
    pub(crate) version: Version,
    is_unsafe: bool,
}

impl Exchange {
    #[inline(always)]
    pub(crate) fn begin(connection: &Arc<Connection>, request: &Request<Incoming>) -> Self {
        let method = request.method();
        let path = request.uri().path();
        let has_body = !request.body().is_end_stream();
        let is_unsafe = !method.is_safe();

        let mut guard = connection.lock();
        let inner = &mut *guard;
        inner.life.request_began(has_body);
        inner.had_body = has_body;
        inner.unsafe_request = if is_unsafe { UnsafeRequest::Running } else { UnsafeRequest::None };

        let free = inner.slots.iter().position(|slot| !slot.is_open());
        let index = match free {
            Some(index) => index,
            None => inner.add_slot(&connection.server, path),
        };
        let slot = &mut inner.slots[index];
        slot.holds = 1;
        slot.since = inner.life.last_active();
        if slot.method != *method {
            slot.method.clone_from(method);
        }
        slot.path.clear();
        slot.path.push_str(&path[..path.floor_char_boundary(MAX_PATH_BYTES)]);

        let is_at_limit = inner.life.has_streams(connection.server.settings.max_streams);
        drop(guard);
        if is_at_limit {
            connection.log_stream_limit();
        }

        Self {
            connection: connection.clone(),
            slot: index as u32,
            version: request.version(),
            is_unsafe,
        }
    }

    #[inline]
    pub(crate) fn answered(&self) {
        if self.is_unsafe {
            self.connection.lock().unsafe_request = UnsafeRequest::Answered;
        }
    }

    /// Records that the response hands the connection over to another protocol.
    pub(crate) fn upgrade(&self) {
        let mut inner = self.connection.lock();
        inner.upgraded = true;
        inner.life.upgrade();
    }

    /// Keeps the request in flight until the drain deadline, so that it is reported as cut even
    /// though igo ended it just before.
    pub(crate) fn hold_until_cut(&self) {
        let held = self.clone();
        tokio::spawn(async move { held.connection.server.cut.cancelled().await });
    }

    /// Returns the method and path, never the query string.
    pub(crate) fn name(&self) -> String {
        self.with_slot(|slot| slot.name())
    }

    /// Keeps the request in flight while a chunk of its reply waits for HTTP/2 flow control.
    pub(crate) fn queue_chunk(&self) -> Queued {
        self.with_slot(|slot| {
            slot.holds += 1;
            slot.queued += 1;
        });
        Queued { exchange: Self { connection: self.connection.clone(), ..*self } }
    }

    fn with_slot<T>(&self, visit: impl FnOnce(&mut Slot) -> T) -> T {
        visit(&mut self.connection.lock().slots[self.slot as usize])
    }
}

impl Clone for Exchange {
    fn clone(&self) -> Self {
        self.with_slot(|slot| slot.holds += 1);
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
            // An HTTP/2 stream runs in its own task, so the connection's task must be woken.
            if inner.life.is_http2() && inner.life.state() == State::Sending {
                inner.task.wake_by_ref();
            }
        }
    }
}

/// A guard that keeps a queued chunk's request in flight. See [`Exchange::queue_chunk`].
pub(crate) struct Queued {
    exchange: Exchange,
}

impl Queued {
    pub(crate) fn made_progress(&self) {
        self.exchange.with_slot(|slot| slot.blocked = Duration::ZERO);
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.exchange.with_slot(|slot| {
            slot.queued -= 1;
            slot.blocked = Duration::ZERO;
        });
    }
}
