//! The bookkeeping for a pool's idle, borrowed and opening connections. It does no I/O.

use std::{mem, panic::Location, time::Duration};

use slab::Slab;
use tokio::time::Instant;

use crate::InFlight;

/// The minimum time between two retirements. It doubles each time, up to `MAX_COOLDOWN`.
const MIN_COOLDOWN: Duration = Duration::from_secs(1);
const MAX_COOLDOWN: Duration = Duration::from_secs(16);

pub(super) struct Stock<C> {
    /// The connection returned last is lent first, so that spare ones reach their idle timeout.
    idle: Vec<Idle<C>>,
    loans: Slab<Borrower>,
    pub(super) connecting: usize,
    /// How many borrowers hold a permit but have no connection yet.
    pub(super) waiting: usize,
    /// Why the latest attempt to connect failed, until one succeeds.
    pub(super) last_error: Option<String>,
    /// When all connections were last retired, and the cooldown before that may happen again.
    retired: Option<(Instant, Duration)>,
    pub(super) generation: u64,
    pub(super) is_closed: bool,
}

pub(super) struct Entry<C> {
    /// Boxed, since an entry moves several times in each borrow.
    pub(super) connection: Box<C>,
    /// When it reaches `max_lifetime`, if there is one.
    pub(super) expires_at: Option<Instant>,
    /// The stock's generation when the attempt to connect began. Retiring the connections
    /// increments the stock's, and entries with an older one are not reused.
    pub(super) generation: u64,
}

struct Idle<C> {
    entry: Entry<C>,
    since: Instant,
}

struct Borrower {
    caller: &'static Location<'static>,
    since: Instant,
}

#[derive(Clone, Copy)]
pub(super) struct Loan(usize);

impl<C> Entry<C> {
    pub(super) fn has_expired(&self, now: Instant) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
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
        let describe = |borrower: &Borrower| {
            InFlight::new("borrowed connection", borrower.since.elapsed()).at(borrower.caller)
        };
        self.loans.iter().map(|(_, borrower)| describe(borrower)).collect()
    }

    pub(super) fn lend(
        &mut self,
        caller: &'static Location<'static>,
        now: Instant,
    ) -> Option<(Entry<C>, Loan)> {
        let Idle { entry, .. } = self.idle.pop()?;
        let key = self.loans.insert(Borrower { caller, since: now });
        Some((entry, Loan(key)))
    }

    pub(super) fn end_loan(&mut self, loan: Loan) {
        self.loans.remove(loan.0);
    }

    /// Adds a connection to the idle list. If it has been retired or the pool is closed, this
    /// returns it for the caller to drop.
    pub(super) fn put_idle(&mut self, entry: Entry<C>, now: Instant) -> Option<Entry<C>> {
        if self.is_closed || entry.generation != self.generation {
            return Some(entry);
        }
        self.idle.push(Idle { entry, since: now });
        None
    }

    /// Reserves an attempt to connect, if there are more waiters than attempts and the pool has
    /// room. Returns whether it did.
    pub(super) fn reserve_connect(&mut self, max_size: usize) -> bool {
        let size = self.idle() + self.lent() + self.connecting;
        let is_wanted = self.connecting < self.waiting && size < max_size;
        if is_wanted {
            self.connecting += 1;
        }
        is_wanted
    }

    /// Takes out the idle connections that have expired, or been idle for too long.
    pub(super) fn reap(&mut self, idle_timeout: Duration, now: Instant) -> Vec<Entry<C>> {
        let is_spent = |idle: &mut Idle<C>| {
            let idle_until = end_of(idle_timeout, idle.since);
            idle.entry.has_expired(now) || idle_until.is_some_and(|until| until <= now)
        };
        self.idle.extract_if(.., is_spent).map(|idle| idle.entry).collect()
    }

    /// Removes and returns the idle connections, and marks all others as retired. Returns `None`
    /// and does nothing during the cooldown after the last retirement.
    pub(super) fn retire(&mut self, now: Instant) -> Option<Vec<Entry<C>>> {
        let cooldown = match self.retired {
            Some((at, cooldown)) if now < at + cooldown => return None,
            Some((at, cooldown)) if now < at + 4 * MAX_COOLDOWN => MAX_COOLDOWN.min(2 * cooldown),
            _ => MIN_COOLDOWN,
        };
        self.retired = Some((now, cooldown));
        self.generation += 1;
        Some(self.take_idle())
    }

    pub(super) fn close(&mut self) -> Vec<Entry<C>> {
        self.is_closed = true;
        self.take_idle()
    }

    fn take_idle(&mut self) -> Vec<Entry<C>> {
        mem::take(&mut self.idle).into_iter().map(|idle| idle.entry).collect()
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

/// When `limit` will have elapsed since `since`. Zero means no limit.
pub(super) fn end_of(limit: Duration, since: Instant) -> Option<Instant> {
    if limit.is_zero() { None } else { since.checked_add(limit) }
}
