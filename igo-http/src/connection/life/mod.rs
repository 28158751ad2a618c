//! The lifecycle of one connection, as a state machine that does no I/O and reads no clock.
//!
//! ```text
//!            bytes          request           last one ends           flushed
//!   Quiet ----------> Head ---------> Working ---------------> Sending -------> Quiet
//!
//!   in a drain, at the deadline:   Quiet, Head --kernel holds a reply--> Tail --it left--> Quiet
//!   after a 101:                   Upgraded
//!   once we have sent our FIN:     Lingering
//! ```
//!
//! Only `Quiet`, `Head` and `Lingering` can time out. Every other state counts as work in flight.
//! Before a connection times out, any input that has already arrived is read.
//!
//! Separately, [`Parking`] tracks whether hyper's state can be freed while the connection is
//! `Quiet`.

mod drain;

use std::time::Duration;

use tokio::time::Instant;

pub(crate) use self::drain::Drain;
pub(super) use self::drain::LINGER;

/// How often to check whether the kernel has sent the tail (the last bytes) of a response.
pub(super) const TAIL_POLL: Duration = Duration::from_millis(25);
/// The minimum time that an HTTP/2 peer gets to answer the ping between the two GOAWAYs, even if it
/// has long been idle.
const ROUND_TRIP: Duration = Duration::from_millis(100);
/// A connection whose requests are closer together than this is busy, and is not parked.
const PARK_AFTER: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The connection is idle, between requests.
    Quiet,
    /// Part of a request head, or of the HTTP/2 preface, has arrived.
    Head { since: Instant },
    /// Handlers run, or bodies are being produced.
    Working { requests: u32 },
    /// The last bytes of a response are still in hyper's buffer.
    Sending,
    /// The last bytes of a response are still in the kernel's send buffer.
    Tail,
    /// The socket has been handed to another protocol, and no timeout applies.
    Upgraded,
    /// Everything has been sent. Input is read and discarded, since unread input would turn the
    /// close into a reset.
    Lingering,
}

/// The time limits that apply to a connection.
#[derive(Debug, Clone, Copy)]
pub(super) struct Timing {
    pub(super) idle_grace: Duration,
    pub(super) head_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) drain: Option<Drain>,
}

/// A snapshot of the socket's state, from the kernel and the TLS layer.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SocketStatus {
    /// How many bytes have arrived and have not been read.
    pub(super) unread: u64,
    pub(super) unsent: bool,
    /// The connection has been reset, or shut in both directions.
    pub(super) broken: bool,
}

impl SocketStatus {
    pub(super) const BROKEN: Self = Self { unread: 0, unsent: false, broken: true };
}

/// Whether an HTTP/2 peer that has been sent a GOAWAY may still open streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Admission {
    Open,
    /// Only streams that had arrived when the socket was last checked are accepted.
    Closing,
    Closed,
}

/// Whether an HTTP/1 connection can be parked, which frees hyper's state and buffers until more
/// input arrives.
///
/// A new hyper connection treats the next byte as the start of a request, so we must be sure that
/// the old one is between requests. It is not enough that hyper is idle: hyper is also idle when it
/// has abandoned a body that the handler did not read. That body would then run as a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Parking {
    /// The end of the last request has not been seen, or more has arrived since.
    Forbidden,
    /// The last request had no body, or its body has been read to the end.
    Allowed,
    /// The response has been sent, and hyper's next read found no input.
    Possible,
    Parked,
}

/// Tells a request from the later ones on its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RequestNumber(u64);

/// What becomes of a connection whose deadline has passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Stay,
    Close,
}

/// Which of igo's own limits ends a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Limit {
    HeadTimeout,
    IdleTimeout,
    /// The server needs its file descriptor or its handshake permit, or one of its HTTP/2 streams
    /// has stalled.
    Eviction,
    Drain,
    Cut,
}

#[derive(Debug)]
pub(super) struct Life {
    state: State,
    http2: bool,
    /// When the peer last sent something, or a response was last sent in full.
    active: Instant,
    /// When a response was last sent in full.
    replied: Instant,
    /// How many bytes have been read in all.
    read: u64,
    /// The value that `read` must reach before the connection can time out.
    read_target: u64,
    /// The connection had timed out, but its pending input was still read. This is allowed once
    /// after each response.
    had_final_read: bool,
    evicted: bool,
    admission: Admission,
    last_request: RequestNumber,
    parking: Parking,
    /// Whether to park without waiting for the sweep, which is so for a connection that is new or
    /// has been idle. Parking late would save little, since freed memory stays resident.
    parks_at_once: bool,
}

impl Life {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            state: State::Quiet,
            http2: false,
            active: now,
            replied: now,
            read: 0,
            read_target: 0,
            had_final_read: false,
            evicted: false,
            admission: Admission::Open,
            last_request: RequestNumber(0),
            parking: Parking::Forbidden,
            parks_at_once: true,
        }
    }

    #[inline]
    pub(super) fn received(&mut self, bytes: u64, now: Instant) {
        self.read += bytes;
        if self.parking == Parking::Parked {
            self.parks_at_once = now >= self.replied + PARK_AFTER;
        }
        self.parking = Parking::Forbidden;
        match self.state {
            State::Lingering => return,
            // HTTP/2 peers send pings and window updates that begin no request.
            State::Quiet if !self.http2 => self.state = State::Head { since: now },
            _ => {}
        }
        self.active = now;
    }

    /// Whether this is an HTTP/2 connection with exactly `count` requests in flight.
    #[inline]
    pub(super) fn has_streams(&self, count: u32) -> bool {
        self.http2 && self.state == State::Working { requests: count }
    }

    /// Records that a read found no input.
    #[inline]
    pub(super) fn found_no_input(&mut self) {
        if self.parking == Parking::Allowed && self.state == State::Quiet {
            self.parking = Parking::Possible;
        }
    }

    /// Parks the connection if that is safe and worthwhile. Returns whether it did.
    #[inline]
    pub(super) fn park(&mut self) -> bool {
        let parks = self.parks_at_once && self.parking == Parking::Possible;
        if parks {
            self.parking = Parking::Parked;
        }
        parks
    }

    /// Returns whether a busy connection has now been idle for long enough that its task should
    /// park it.
    pub(super) fn ask_to_park(&mut self, now: Instant) -> bool {
        let has_been_idle = self.parking == Parking::Possible && now >= self.replied + PARK_AFTER;
        if has_been_idle {
            self.parks_at_once = true;
        }
        has_been_idle
    }

    /// Marks the connection as idle after the TLS handshake, since a client may connect long before
    /// it sends a request.
    pub(super) fn handshake_completed(&mut self, now: Instant) {
        self.state = State::Quiet;
        self.active = now;
        self.evicted = false;
    }

    pub(super) fn switch_to_http2(&mut self) {
        self.state = State::Quiet;
        self.http2 = true;
    }

    #[inline]
    pub(super) fn request_began(&mut self, has_body: bool) {
        self.last_request.0 += 1;
        self.parking = if has_body || self.http2 { Parking::Forbidden } else { Parking::Allowed };
        self.state = match self.state {
            State::Working { requests } => State::Working { requests: requests + 1 },
            State::Upgraded => State::Upgraded,
            _ => State::Working { requests: 1 },
        };
    }

    pub(super) fn last_request(&self) -> RequestNumber {
        self.last_request
    }

    /// Records that the body of an HTTP/1 request has been read to its end. A handler may keep a
    /// body for long, so a later request may have begun by now.
    pub(super) fn body_ended(&mut self, request: RequestNumber) {
        if request == self.last_request && self.parking == Parking::Forbidden {
            self.parking = Parking::Allowed;
        }
    }

    #[inline]
    pub(super) fn request_ended(&mut self) {
        self.state = match self.state {
            State::Working { requests: 1 } => State::Sending,
            State::Working { requests } => State::Working { requests: requests - 1 },
            other => other,
        };
    }

    /// Everything written so far has been handed to the kernel.
    #[inline]
    pub(super) fn flushed(&mut self, now: impl FnOnce() -> Instant) {
        match self.state {
            State::Sending => self.reply_left(now()),
            State::Upgraded => self.replied = now(),
            _ => {}
        }
    }

    /// The whole of a reply has been sent.
    #[inline]
    pub(super) fn reply_left(&mut self, now: Instant) {
        self.state = State::Quiet;
        self.active = now;
        self.replied = now;
        self.had_final_read = false;
        self.evicted = false;
    }

    /// The kernel still holds part of a reply.
    pub(super) fn found_tail(&mut self, now: Instant) {
        self.state = State::Tail;
        self.active = now;
    }

    pub(super) fn upgrade(&mut self) {
        self.state = State::Upgraded;
    }

    /// Marks the connection to be closed as soon as it has nothing in flight.
    pub(super) fn evict(&mut self) {
        self.evicted = true;
    }

    pub(super) fn sent_fin(&mut self, now: Instant) {
        self.state = State::Lingering;
        self.active = now;
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        self.state
    }

    pub(super) fn is_http2(&self) -> bool {
        self.http2
    }

    pub(super) fn is_parked(&self) -> bool {
        self.parking == Parking::Parked
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.evicted
    }

    pub(super) fn last_active(&self) -> Instant {
        self.active
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.read
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.state, State::Quiet | State::Head { .. })
    }

    pub(super) fn must_read_more(&self) -> bool {
        self.read < self.read_target && self.state != State::Lingering
    }

    pub(super) fn refuses_streams(&self) -> bool {
        self.admission == Admission::Closed
    }

    /// Extends the peer's time limits when the socket was `due` to be checked but we could not run
    /// until `now`. `drain` is this connection's own copy, so others are not affected.
    pub(super) fn extend_for_late_poll(&mut self, drain: &mut Drain, due: Instant, now: Instant) {
        if self.state != State::Lingering {
            drain.began += now.saturating_duration_since(due);
            self.replied += now.saturating_duration_since(due.max(self.replied));
        }
    }

    /// When to call [`expire`](Self::expire), if nothing happens before.
    pub(super) fn deadline(&self, timing: &Timing) -> Option<Instant> {
        let due = match (self.state, timing.drain) {
            (State::Working { .. } | State::Sending | State::Upgraded, _) => return None,
            (State::Tail, _) => return Some(self.active + TAIL_POLL),
            _ if self.must_read_more() => return None,
            (State::Lingering, _) => self.active + LINGER,
            (State::Head { since }, None) if self.evicted => {
                (self.active + timing.idle_grace).min(since + timing.head_timeout)
            }
            (_, None) if self.evicted => self.active + timing.idle_grace,
            // The answers to our pings must not keep an idle HTTP/2 connection open.
            (State::Quiet, None) => self.replied + timing.idle_timeout,
            (State::Head { since }, None) => since + timing.head_timeout,
            (State::Quiet | State::Head { .. }, Some(drain)) => {
                let least = if self.http2 { drain.linger.max(ROUND_TRIP) } else { drain.linger };
                (self.active + drain.grace).max(drain.began + least)
            }
        };
        match timing.drain {
            Some(drain) => Some(due.min(drain.limit(self.replied))),
            None => Some(due),
        }
    }

    /// The limit that the [`deadline`](Self::deadline) stands for outside a drain.
    pub(super) fn limit(&self) -> Limit {
        match self.state {
            _ if self.evicted => Limit::Eviction,
            State::Head { .. } => Limit::HeadTimeout,
            _ => Limit::IdleTimeout,
        }
    }

    /// Decides what happens when the deadline has passed. `status` is a final check of the socket.
    pub(super) fn expire(&mut self, now: Instant, status: SocketStatus, timing: &Timing) -> Fate {
        let in_time = match timing.drain {
            Some(drain) => now < drain.limit(self.replied),
            None => self.state == State::Quiet,
        };
        match (self.state, timing.drain) {
            (State::Lingering, _) => return Fate::Close,
            (_, Some(_)) if status.unsent => self.found_tail(now),
            (State::Tail, _) => self.reply_left(now),
            _ if status.unread > 0 && (in_time || !self.had_final_read) => {
                self.read_target = self.read + status.unread;
                self.had_final_read = !in_time;
            }
            _ => return Fate::Close,
        }
        Fate::Stay
    }

    /// Stops accepting new streams from an HTTP/2 peer that has had enough time to see the GOAWAY.
    /// Call it when hyper has processed all that was read. Returns the time at which to call it
    /// again.
    pub(super) fn limit_streams(
        &mut self,
        now: Instant,
        drain: &Drain,
        status: impl FnOnce() -> SocketStatus,
    ) -> Option<Instant> {
        if self.http2 && self.admission == Admission::Open {
            let due = drain.limit(drain.began);
            if now < due {
                return Some(due);
            }
            self.admission = Admission::Closing;
            self.read_target = self.read + status().unread;
        }
        if self.admission == Admission::Closing && !self.must_read_more() {
            self.admission = Admission::Closed;
        }
        None
    }
}

#[cfg(test)]
mod tests;
