//! The life of one connection, as a state machine that touches no socket and reads no clock.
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
//! Only `Quiet`, `Head` and `Lingering` can end by time. Every other state is work in flight.
//! Before a connection ends by time, whatever has already arrived is read.
//!
//! Beside this, [`Parking`] says whether hyper's state can be freed while the connection is `Quiet`.

use std::time::Duration;

use tokio::time::Instant;

/// The longest that a connection with nothing in flight holds a drain, or waits for the peer's FIN.
pub(super) const LINGER: Duration = Duration::from_secs(2);
/// How often to look whether a reply's tail has left the kernel.
pub(super) const TAIL_POLL: Duration = Duration::from_millis(25);
/// What even a long-quiet HTTP/2 peer gets, to answer the ping between the two GOAWAYs.
const ROUND_TRIP: Duration = Duration::from_millis(100);
/// A connection whose requests are closer together than this is busy, and is not parked.
const REST: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Between requests.
    Quiet,
    /// Part of a request head, or of the HTTP/2 preface, has arrived.
    Head { since: Instant },
    /// Handlers run, or bodies are being produced.
    Working { requests: u32 },
    /// hyper holds the end of a reply.
    Sending,
    /// The kernel holds the end of a reply.
    Tail,
    /// Somebody else has the socket, for as long as they like.
    Upgraded,
    /// All is sent. Input is read and dropped, so that it cannot turn into a reset.
    Lingering,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Timing {
    pub(super) idle_grace: Duration,
    pub(super) head_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) drain: Option<Drain>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Drain {
    pub(super) began: Instant,
    /// How long a connection that was active a moment ago is kept for its next request.
    grace: Duration,
    /// How long every resting connection is kept.
    linger: Duration,
    /// Just before the cut: waiting for an idle client must never be what fails a shutdown.
    last_call: Option<Instant>,
}

impl Drain {
    pub(crate) fn new(began: Instant, cut: Option<Instant>) -> Self {
        let margin = |cut: Instant| (cut.duration_since(began) / 4).min(Duration::from_millis(250));
        let last_call = cut.map(|cut| cut - margin(cut));
        Self { began, grace: Duration::ZERO, linger: Duration::ZERO, last_call }
    }

    pub(crate) fn waiting(self, grace: Duration, linger: Duration) -> Self {
        Self { grace, linger, ..self }
    }

    pub(super) fn last_call(&self) -> Option<Instant> {
        self.last_call
    }

    pub(super) fn bound(&self, until: Instant) -> Instant {
        self.last_call.map_or(until, |last_call| until.min(last_call))
    }

    /// The end of the wait for a peer that has had nothing in flight `since` then.
    fn limit(&self, since: Instant) -> Instant {
        self.bound((self.began.max(since) + LINGER).max(self.began + self.linger))
    }
}

/// What the kernel, and TLS above it, say about the socket.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Look {
    /// How many bytes have arrived and have not been read.
    pub(super) unread: u64,
    pub(super) unsent: bool,
    /// The connection has been reset, or shut in both directions.
    pub(super) broken: bool,
}

/// Whether an HTTP/2 peer that has been sent a GOAWAY may still open streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Admission {
    Open,
    /// Only those that had arrived by the last look.
    Closing,
    Closed,
}

/// How far an HTTP/1 connection is from being parked.
///
/// A new hyper takes the next byte for the start of a request. So the old one must be known to be
/// between requests, and its word is not enough: it is also idle when it has given up on a body that
/// the handler did not read. That body would then run as a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Parking {
    /// The last request had a body, or more has arrived since.
    Forbidden,
    /// The last request had no body.
    Allowed,
    /// Its reply has left, and hyper has asked for more and got nothing.
    Possible,
    Parked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Stay,
    Close,
}

#[derive(Debug)]
pub(super) struct Life {
    state: State,
    http2: bool,
    /// When the peer last sent something, or a reply last left.
    active: Instant,
    /// When a reply last left.
    replied: Instant,
    /// How many bytes have been read in all.
    read: u64,
    /// What `read` must reach before the connection can end by time.
    owed: u64,
    /// The peer's time was up and its input was read all the same. That happens once for each reply.
    had_last_look: bool,
    evicted: bool,
    admission: Admission,
    parking: Parking,
    /// It is new, or has rested. Freed memory stays resident, so such a one is parked at once.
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
            owed: 0,
            had_last_look: false,
            evicted: false,
            admission: Admission::Open,
            parking: Parking::Forbidden,
            parks_at_once: true,
        }
    }

    #[inline]
    pub(super) fn received(&mut self, bytes: u64, now: Instant) {
        self.read += bytes;
        if std::mem::replace(&mut self.parking, Parking::Forbidden) == Parking::Parked {
            self.parks_at_once = now >= self.replied + REST;
        }
        match self.state {
            State::Lingering => return,
            // HTTP/2 peers send pings and window updates that begin no request.
            State::Quiet if !self.http2 => self.state = State::Head { since: now },
            _ => {}
        }
        self.active = now;
    }

    /// A read found nothing.
    #[inline]
    pub(super) fn found_no_input(&mut self) {
        if self.parking == Parking::Allowed && self.state == State::Quiet {
            self.parking = Parking::Possible;
        }
    }

    /// Parks the connection if that is safe and worth it, and tells whether it did.
    #[inline]
    pub(super) fn park(&mut self) -> bool {
        let parks = self.parks_at_once && self.parking == Parking::Possible;
        if parks {
            self.parking = Parking::Parked;
        }
        parks
    }

    /// Tells whether a connection that was busy has rested, so that its task should now park it.
    pub(super) fn ask_to_park(&mut self, now: Instant) -> bool {
        let has_rested = self.parking == Parking::Possible && now >= self.replied + REST;
        self.parks_at_once |= has_rested;
        has_rested
    }

    /// A client may well connect long before it has a request.
    pub(super) fn shook_hands(&mut self, now: Instant) {
        (self.state, self.active, self.evicted) = (State::Quiet, now, false);
    }

    pub(super) fn speaks_http2(&mut self) {
        (self.state, self.http2) = (State::Quiet, true);
    }

    #[inline]
    pub(super) fn request_began(&mut self, has_body: bool) {
        self.parking = if has_body || self.http2 { Parking::Forbidden } else { Parking::Allowed };
        self.state = match self.state {
            State::Working { requests } => State::Working { requests: requests + 1 },
            State::Upgraded => State::Upgraded,
            _ => State::Working { requests: 1 },
        };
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

    #[inline]
    pub(super) fn reply_left(&mut self, now: Instant) {
        (self.state, self.active, self.replied) = (State::Quiet, now, now);
        (self.had_last_look, self.evicted) = (false, false);
    }

    /// The kernel still holds part of a reply.
    pub(super) fn found_tail(&mut self, now: Instant) {
        (self.state, self.active) = (State::Tail, now);
    }

    pub(super) fn upgrade(&mut self) {
        self.state = State::Upgraded;
    }

    /// The server wants this connection closed, as soon as it has nothing in flight.
    pub(super) fn evict(&mut self) {
        self.evicted = true;
    }

    pub(super) fn sent_fin(&mut self, now: Instant) {
        (self.state, self.active) = (State::Lingering, now);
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

    pub(super) fn is_resting(&self) -> bool {
        matches!(self.state, State::Quiet | State::Head { .. })
    }

    pub(super) fn owes_a_read(&self) -> bool {
        self.read < self.owed && self.state != State::Lingering
    }

    pub(super) fn refuses_streams(&self) -> bool {
        self.admission == Admission::Closed
    }

    /// We meant to look at the socket when it was `due`, and could not until `now`. The peer gets
    /// that time back, in its own copy of the drain.
    pub(super) fn excuse_lateness(&mut self, drain: &mut Drain, due: Instant, now: Instant) {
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
            _ if self.owes_a_read() => return None,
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
        Some(timing.drain.map_or(due, |drain| due.min(drain.limit(self.replied))))
    }

    /// The deadline has come, and `look` is the last look at the socket.
    pub(super) fn expire(&mut self, now: Instant, look: Look, timing: &Timing) -> Fate {
        let in_time = match timing.drain {
            Some(drain) => now < drain.limit(self.replied),
            None => self.state == State::Quiet,
        };
        match (self.state, timing.drain) {
            (State::Lingering, _) => return Fate::Close,
            (_, Some(_)) if look.unsent => self.found_tail(now),
            (State::Tail, _) => self.reply_left(now),
            _ if look.unread > 0 && (in_time || !self.had_last_look) => {
                (self.owed, self.had_last_look) = (self.read + look.unread, !in_time);
            }
            _ => return Fate::Close,
        }
        Fate::Stay
    }

    /// Stops taking new streams from an HTTP/2 peer that has had ample time to see the GOAWAY.
    /// Call it when hyper has dealt with all that was read. It gives the time to call it again.
    pub(super) fn limit_streams(
        &mut self,
        now: Instant,
        drain: &Drain,
        look: impl FnOnce() -> Look,
    ) -> Option<Instant> {
        if self.http2 && self.admission == Admission::Open {
            let due = drain.limit(drain.began);
            if now < due {
                return Some(due);
            }
            (self.admission, self.owed) = (Admission::Closing, self.read + look().unread);
        }
        if self.admission == Admission::Closing && !self.owes_a_read() {
            self.admission = Admission::Closed;
        }
        None
    }
}

#[cfg(test)]
mod tests;
