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

use std::time::Duration;

use tokio::time::Instant;

/// The longest that a connection with nothing in flight holds a drain, or waits for the peer's FIN.
pub(super) const LINGER: Duration = Duration::from_secs(2);
/// How often to look whether a reply's tail has left the kernel.
pub(super) const TAIL_POLL: Duration = Duration::from_millis(25);
/// What even a long-quiet HTTP/2 peer gets, to answer the ping between the two GOAWAYs.
const ROUND_TRIP: Duration = Duration::from_millis(100);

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
pub(super) struct Drain {
    pub(super) began: Instant,
    /// Just before the cut: waiting for an idle client must never be what fails a shutdown.
    last_call: Option<Instant>,
}

impl Drain {
    pub(super) fn new(began: Instant, cut: Option<Instant>) -> Self {
        let margin = |cut: Instant| (cut.duration_since(began) / 4).min(Duration::from_millis(250));
        Self { began, last_call: cut.map(|cut| cut - margin(cut)) }
    }

    pub(super) fn bound(&self, until: Instant) -> Instant {
        self.last_call.map_or(until, |last_call| until.min(last_call))
    }
}

/// What the kernel says about the socket.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Look {
    pub(super) arrived: bool,
    pub(super) unsent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Stay,
    Close,
}

#[derive(Debug)]
pub(super) struct Life {
    pub(super) state: State,
    pub(super) http2: bool,
    /// When the peer last sent something, or a reply last left.
    pub(super) active: Instant,
    /// When a reply last left.
    replied: Instant,
}

impl Life {
    pub(super) fn new(now: Instant) -> Self {
        Self { state: State::Quiet, http2: false, active: now, replied: now }
    }

    #[inline]
    pub(super) fn received(&mut self, now: Instant) {
        match self.state {
            State::Lingering => return,
            // HTTP/2 peers send pings and window updates that begin no request.
            State::Quiet if !self.http2 => self.state = State::Head { since: now },
            _ => {}
        }
        self.active = now;
    }

    pub(super) fn speaks_http2(&mut self) {
        (self.state, self.http2) = (State::Quiet, true);
    }

    #[inline]
    pub(super) fn request_began(&mut self) {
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
    }

    pub(super) fn sent_fin(&mut self, now: Instant) {
        (self.state, self.active) = (State::Lingering, now);
    }

    /// When to call [`expire`](Self::expire), if nothing happens before.
    pub(super) fn deadline(&self, timing: &Timing) -> Option<Instant> {
        let due = match (self.state, timing.drain) {
            (State::Working { .. } | State::Sending | State::Upgraded, _) => return None,
            (State::Tail, _) => return Some(self.active + TAIL_POLL),
            (State::Lingering, _) => self.active + LINGER,
            (State::Quiet, None) => self.active + timing.idle_timeout,
            (State::Head { since }, None) => since + timing.head_timeout,
            (State::Quiet, Some(drain)) if self.http2 => {
                (self.active + timing.idle_grace).max(drain.began + ROUND_TRIP)
            }
            (State::Quiet | State::Head { .. }, Some(_)) => self.active + timing.idle_grace,
        };
        Some(self.latest(timing).map_or(due, |latest| due.min(latest)))
    }

    /// The deadline has come, and `look` is the last look at the socket.
    pub(super) fn expire(&mut self, now: Instant, look: Look, timing: &Timing) -> Fate {
        let in_time = self.latest(timing).is_none_or(|latest| now < latest);
        match (self.state, timing.drain) {
            (State::Lingering, _) | (State::Head { .. }, None) => return Fate::Close,
            (_, Some(_)) if look.unsent => (self.state, self.active) = (State::Tail, now),
            (State::Tail, _) => self.reply_left(now),
            _ if look.arrived && in_time => self.received(now),
            _ => return Fate::Close,
        }
        Fate::Stay
    }

    /// The end of a drain's patience, however lively the peer.
    fn latest(&self, timing: &Timing) -> Option<Instant> {
        timing.drain.map(|drain| drain.bound(drain.began.max(self.replied) + LINGER))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTHING: Look = Look { arrived: false, unsent: false };
    const ARRIVED: Look = Look { arrived: true, unsent: false };
    const UNSENT: Look = Look { arrived: false, unsent: true };

    /// A new connection, a clock in milliseconds, and a drain that begins at 10,000.
    fn setting(cut: u64) -> (Life, impl Fn(u64) -> Instant, Timing) {
        let zero = Instant::now();
        let at = move |millis| zero + Duration::from_millis(millis);
        let timing = Timing {
            idle_grace: Duration::from_millis(500),
            head_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(75),
            drain: Some(Drain::new(at(10_000), Some(at(cut)))),
        };
        (Life::new(zero), at, timing)
    }

    #[test]
    fn a_request_has_no_deadline_until_its_reply_has_left_and_then_gets_a_fresh_grace() {
        let (mut life, at, timing) = setting(18_000);
        life.request_began();
        life.flushed(|| at(11_000));
        assert_eq!(life.deadline(&timing), None);
        life.request_ended();
        assert_eq!(life.deadline(&timing), None);
        life.flushed(|| at(15_000));
        assert_eq!(life.deadline(&timing), Some(at(15_500)));
    }

    #[test]
    fn the_last_look_saves_a_request_that_has_arrived() {
        let (mut life, at, timing) = setting(18_000);
        assert_eq!(life.expire(at(10_000), ARRIVED, &timing), Fate::Stay);
        assert_eq!(life.deadline(&timing), Some(at(10_500)));
        assert_eq!(life.expire(at(10_500), NOTHING, &timing), Fate::Close);
    }

    #[test]
    fn a_trickle_ends_two_seconds_into_the_drain_or_before_an_earlier_cut() {
        for (cut, latest) in [(18_000, 12_000), (11_600, 11_350)] {
            let (mut life, at, timing) = setting(cut);
            life.received(at(latest - 1));
            assert_eq!(life.deadline(&timing), Some(at(latest)));
            assert_eq!(life.expire(at(latest), ARRIVED, &timing), Fate::Close);
        }
    }

    #[test]
    fn a_tail_in_the_kernel_is_work_in_flight() {
        let (mut life, at, timing) = setting(18_000);
        assert_eq!(life.expire(at(10_000), UNSENT, &timing), Fate::Stay);
        assert_eq!(life.expire(at(14_000), UNSENT, &timing), Fate::Stay);
        assert_eq!(life.expire(at(15_000), NOTHING, &timing), Fate::Stay);
        assert_eq!((life.state, life.deadline(&timing)), (State::Quiet, Some(at(15_500))));
    }

    #[test]
    fn input_extends_neither_a_head_nor_a_linger() {
        let (mut life, at, timing) = setting(18_000);
        let timing = Timing { drain: None, ..timing };
        life.received(at(1000));
        life.received(at(20_000));
        assert_eq!(life.deadline(&timing), Some(at(31_000)));
        life.sent_fin(at(21_000));
        life.received(at(22_000));
        assert_eq!(life.deadline(&timing), Some(at(23_000)));
    }
}
