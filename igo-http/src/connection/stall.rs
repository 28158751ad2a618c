//! Detects a peer that has stopped reading, stopped sending or vanished.
//!
//! The server's periodic sweep samples each connection. Time is counted in sweeps rather than read
//! from a clock, so that time in which the server could not run never counts against a peer.

use std::{fmt, mem, time::Duration};

use super::{Inner, life::State};
use crate::settings::Settings;

/// The size of a ping's frame, with room for the TLS record around it.
const PING_BYTES: u64 = 64;

/// What the last sample saw.
#[derive(Default)]
pub(super) struct Progress {
    read: u64,
    /// How many bytes the peer has acknowledged.
    delivered: u64,
    /// How many bytes had been written when the peer last sent one.
    answered: u64,
    /// For how long no byte has moved in either direction.
    silent: Duration,
    /// How long we have been waiting for the peer without progress.
    stalled: Duration,
    /// Why the connection has been reset. The owner of an upgraded socket may not have noticed.
    pub(super) reset_for: Option<Stall>,
}

/// What a peer has stopped doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stall {
    Reading,
    Sending,
    Pings,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reading => "it read nothing for http.stall_timeout",
            Self::Sending => "it sent no more of its body for http.stall_timeout",
            Self::Pings => "it answered no ping for http.keepalive",
        })
    }
}

/// The connection's counts of bytes at one sweep.
#[derive(Clone, Copy)]
struct Sample {
    read: u64,
    written: u64,
    /// How many of the written bytes the peer has yet to acknowledge.
    undelivered: u64,
}

impl Progress {
    /// Records a sample, and returns whether a byte has moved since the last one.
    fn record(&mut self, sample: Sample, period: Duration) -> bool {
        let delivered = sample.written.saturating_sub(sample.undelivered);
        let has_heard = sample.read != self.read;
        let has_moved = has_heard || delivered != self.delivered;
        if has_heard {
            self.answered = sample.written;
        }
        self.read = sample.read;
        self.delivered = delivered;
        self.silent = if has_moved { Duration::ZERO } else { self.silent + period };
        has_moved
    }
}

impl Inner {
    /// Takes a sample, `period` after the last one. Returns the reason to drop the peer, if any.
    pub(super) fn find_stall(&mut self, settings: &Settings, period: Duration) -> Option<Stall> {
        let is_open = self.transport.is_open()
            && self.life.state() != State::Lingering
            && self.progress.reset_for.is_none();
        let is_pinged = self.life.is_http2() && !settings.keepalive.is_zero();
        let has_timeout = !settings.stall_timeout.is_zero();
        if !is_open || !(is_pinged || has_timeout) {
            return None;
        }

        let sample = self.sample();
        let has_moved = self.progress.record(sample, period);
        if is_pinged && self.ignores_pings(sample, settings.keepalive) {
            return Some(Stall::Pings);
        }
        if !has_timeout {
            return None;
        }

        let suspected = if sample.undelivered > 0 {
            (!has_moved).then_some(Stall::Reading)
        } else if self.life.is_http2() {
            self.all_streams_are_blocked(settings, period).then_some(Stall::Reading)
        } else {
            (self.awaits_body() && !has_moved).then_some(Stall::Sending)
        };
        if suspected.is_none() {
            self.progress.stalled = Duration::ZERO;
            return None;
        }
        self.progress.stalled += period;
        if self.progress.stalled >= settings.stall_timeout { suspected } else { None }
    }

    fn sample(&self) -> Sample {
        let written = self.transport.written();
        // An idle connection costs no system call.
        let all_is_delivered = written <= self.progress.delivered;
        let undelivered = if all_is_delivered { 0 } else { self.transport.undelivered() };
        Sample { read: self.life.bytes_read(), written, undelivered }
    }

    /// A ping is sent after one `interval` of silence, and the peer has a second one to answer.
    fn ignores_pings(&self, sample: Sample, interval: Duration) -> bool {
        // Check that one was really sent: hyper sends none while a handler works through a body,
        // and a ping cannot overtake a paused download.
        let was_pinged =
            sample.written > self.progress.answered && sample.undelivered <= PING_BYTES;
        was_pinged && self.progress.silent >= 2 * interval && self.has_read_all()
    }

    /// Unread input in the kernel means that the server is behind, and the peer is not at fault.
    fn has_read_all(&self) -> bool {
        self.transport.status().unread == 0
    }

    /// Whether the handler is waiting for more of the request body. While a request is being
    /// handled, hyper reads only for that reason.
    fn awaits_body(&mut self) -> bool {
        let has_asked = mem::take(&mut self.wants_input);
        if !has_asked || !matches!(self.life.state(), State::Working { .. }) {
            return false;
        }
        // If hyper still wants input, it will now ask again.
        self.task.wake_by_ref();
        self.has_read_all()
    }

    /// Whether the peer's flow control blocks every open stream. hyper offers no way to reset a
    /// single stream. So if one stream stalls while others are healthy, this evicts the connection:
    /// it then accepts no new streams, and is dropped once only stalled ones are left.
    fn all_streams_are_blocked(&mut self, settings: &Settings, period: Duration) -> bool {
        let mut shortest = Duration::MAX;
        let mut longest = Duration::ZERO;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_open()) {
            let blocked = slot.blocked_after(period);
            shortest = shortest.min(blocked);
            longest = longest.max(blocked);
        }
        let is_peer_at_fault = !longest.is_zero() && self.has_read_all();
        if is_peer_at_fault && longest >= settings.stall_timeout {
            self.life.evict();
        }
        is_peer_at_fault && !shortest.is_zero()
    }
}
