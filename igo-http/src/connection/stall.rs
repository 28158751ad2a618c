//! Detects a peer that has stopped reading, stopped sending or vanished.
//!
//! The server's periodic sweep samples each connection. Time is counted in sweeps rather than read
//! from a clock, so that time in which the server could not run never counts against a peer.

use std::{mem, time::Duration};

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
    /// The connection has been reset, though the owner of an upgraded socket may not have noticed.
    pub(super) is_over: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stall {
    Reading,
    Sending,
    Pings,
}

impl Stall {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Reading => "it read nothing for http.stall_timeout",
            Self::Sending => "it sent no more of its body for http.stall_timeout",
            Self::Pings => "it answered no ping for http.keepalive",
        }
    }
}

impl Inner {
    /// Takes a sample, `period` after the last one. Returns the reason to drop the peer, if any.
    pub(super) fn sample(&mut self, settings: &Settings, period: Duration) -> Option<Stall> {
        let is_pinged = self.life.is_http2() && !settings.keepalive.is_zero();
        let is_open = self.transport.is_open() && self.life.state() != State::Lingering;
        if !is_open || self.progress.is_over || !is_pinged && settings.stall_timeout.is_zero() {
            return None;
        }
        let written = self.transport.written();
        let undelivered = match written > self.progress.delivered {
            true => self.transport.undelivered(),
            false => 0,
        };
        let counts = (self.life.bytes_read(), written.saturating_sub(undelivered));
        let progress = &mut self.progress;
        let has_moved = counts != (progress.read, progress.delivered);
        if progress.read != self.life.bytes_read() {
            progress.answered = written;
        }
        (progress.read, progress.delivered) = counts;
        progress.silent = if has_moved { Duration::ZERO } else { progress.silent + period };
        // A ping is sent after one interval of silence, and the peer has a second interval to
        // answer. Check that one was really sent: hyper sends none while a handler works through a
        // body, and a ping cannot overtake a paused download.
        let was_asked = written > progress.answered && undelivered <= PING_BYTES;
        if is_pinged
            && was_asked
            && progress.silent >= 2 * settings.keepalive
            && self.has_read_all()
        {
            return Some(Stall::Pings);
        }
        if settings.stall_timeout.is_zero() {
            return None;
        }

        let stall = if undelivered > 0 {
            (!has_moved).then_some(Stall::Reading)
        } else if self.life.is_http2() {
            self.all_streams_are_blocked(settings, period).then_some(Stall::Reading)
        } else {
            (self.awaits_body() && !has_moved).then_some(Stall::Sending)
        };
        let stalled = &mut self.progress.stalled;
        *stalled = stall.map_or(Duration::ZERO, |_| *stalled + period);
        stall.filter(|_| *stalled >= settings.stall_timeout)
    }

    /// Unread input in the kernel means that the server is behind, and the peer is not at fault.
    fn has_read_all(&self) -> bool {
        self.transport.status(false).unread == 0
    }

    /// Whether the handler is waiting for more of the request body. While a request is being
    /// handled, hyper reads only for that reason.
    fn awaits_body(&mut self) -> bool {
        let asked = mem::take(&mut self.wants_input);
        let awaits = asked && matches!(self.life.state(), State::Working { .. });
        if awaits {
            // If hyper still wants input, it will now ask again.
            self.task.wake_by_ref();
        }
        awaits && self.has_read_all()
    }

    /// Whether the peer's flow control blocks every open stream. hyper offers no way to reset a
    /// single stream. So if one stream stalls while others are healthy, this evicts the connection:
    /// it then accepts no new streams, and is dropped once only stalled ones are left.
    fn all_streams_are_blocked(&mut self, settings: &Settings, period: Duration) -> bool {
        let open = self.slots.iter_mut().filter(|slot| slot.is_open());
        let (shortest, longest) = open
            .map(|slot| slot.blocked_after(period))
            .fold((Duration::MAX, Duration::ZERO), |(min, max), it| (min.min(it), max.max(it)));
        let is_peer_at_fault = !longest.is_zero() && self.has_read_all();
        if is_peer_at_fault && longest >= settings.stall_timeout {
            self.life.evict();
        }
        is_peer_at_fault && !shortest.is_zero()
    }
}
