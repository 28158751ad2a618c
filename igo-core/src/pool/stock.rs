//! The count of a pool's connections: idle, lent and being made. It touches no socket.

use std::{mem, panic::Location, time::Duration};

use slab::Slab;
use tokio::time::Instant;

use crate::InFlight;

/// How soon after one retirement another is allowed. The wait doubles each time, up to the longest.
const SHORTEST_RESPITE: Duration = Duration::from_secs(1);
const LONGEST_RESPITE: Duration = Duration::from_secs(16);

pub(super) struct Stock<C> {
    /// The one that came back last is lent first, so that spare ones reach their idle time-out.
    idle: Vec<(Entry<C>, Instant)>,
    loans: Slab<(&'static Location<'static>, Instant)>,
    pub(super) connecting: usize,
    /// How many borrowers have a turn and no connection.
    pub(super) waiting: usize,
    /// Why the latest attempt to connect failed, until one succeeds.
    pub(super) last_error: Option<String>,
    /// When all connections were last retired, and how long after that they may be again.
    retired: Option<(Instant, Duration)>,
    pub(super) generation: u64,
    pub(super) is_closed: bool,
}

pub(super) struct Entry<C> {
    /// Boxed, since an entry moves several times in each borrow.
    pub(super) connection: Box<C>,
    pub(super) born: Instant,
    /// The stock's, from when the attempt to connect began.
    pub(super) generation: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Loan(usize);

impl<C> Entry<C> {
    pub(super) fn is_older_than(&self, limit: Duration, now: Instant) -> bool {
        has_passed(limit, self.born, now)
    }
}

impl<C> Stock<C> {
    pub(super) fn idle(&self) -> usize {
        self.idle.len()
    }

    pub(super) fn lent(&self) -> usize {
        self.loans.len()
    }

    pub(super) fn loans(&self) -> Vec<InFlight> {
        let describe = |(_, (caller, since)): (usize, &(&Location<'_>, Instant))| {
            InFlight::new("borrowed connection", since.elapsed()).at(caller)
        };
        self.loans.iter().map(describe).collect()
    }

    pub(super) fn lend(
        &mut self,
        caller: &'static Location<'static>,
        now: Instant,
    ) -> Option<(Entry<C>, Loan)> {
        let (entry, _) = self.idle.pop()?;
        Some((entry, Loan(self.loans.insert((caller, now)))))
    }

    pub(super) fn end_loan(&mut self, loan: Loan) {
        self.loans.remove(loan.0);
    }

    /// Makes a connection idle. One that has been retired is handed back, to be dropped.
    pub(super) fn shelve(&mut self, entry: Entry<C>, now: Instant) -> Option<Entry<C>> {
        if self.is_closed || entry.generation != self.generation {
            return Some(entry);
        }
        self.idle.push((entry, now));
        None
    }

    /// Counts one more attempt to connect, if a waiter has none yet and the pool has room.
    pub(super) fn reserve_connect(&mut self, max_size: usize) -> bool {
        let size = self.idle() + self.lent() + self.connecting;
        let is_wanted = self.connecting < self.waiting && size < max_size;
        self.connecting += usize::from(is_wanted);
        is_wanted
    }

    /// Takes out the idle connections that are past either limit.
    pub(super) fn reap(
        &mut self,
        lifetime: Duration,
        idle: Duration,
        now: Instant,
    ) -> Vec<Entry<C>> {
        let is_spent = |(entry, shelved): &mut (Entry<C>, Instant)| {
            entry.is_older_than(lifetime, now) || has_passed(idle, *shelved, now)
        };
        self.idle.extract_if(.., is_spent).map(|(entry, _)| entry).collect()
    }

    /// Takes out the idle connections and condemns all others, unless that was done a moment ago.
    pub(super) fn retire(&mut self, now: Instant) -> Option<Vec<Entry<C>>> {
        let respite = match self.retired {
            Some((at, respite)) if now < at + respite => return None,
            Some((at, respite)) if now < at + 4 * LONGEST_RESPITE => {
                LONGEST_RESPITE.min(2 * respite)
            }
            _ => SHORTEST_RESPITE,
        };
        self.retired = Some((now, respite));
        self.generation += 1;
        Some(self.take_idle())
    }

    pub(super) fn close(&mut self) -> Vec<Entry<C>> {
        self.is_closed = true;
        self.take_idle()
    }

    fn take_idle(&mut self) -> Vec<Entry<C>> {
        mem::take(&mut self.idle).into_iter().map(|(entry, _)| entry).collect()
    }
}

impl<C> Default for Stock<C> {
    fn default() -> Self {
        Self {
            idle: Vec::new(),
            loans: Slab::new(),
            connecting: 0,
            waiting: 0,
            last_error: None,
            retired: None,
            generation: 0,
            is_closed: false,
        }
    }
}

/// A limit of zero never passes.
fn has_passed(limit: Duration, since: Instant, now: Instant) -> bool {
    !limit.is_zero() && now.duration_since(since) >= limit
}
