//! The computations that are running in this process, so that callers of one key can share one.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync, time::timeout};

/// After this many failures the next would probably fail too, so the callers stop taking turns.
/// Otherwise the last of them would wait for the sum of all their timeouts.
const MAX_FAILURES: u8 = 2;
/// A computation may hang, or wait for a lock that a waiting caller holds.
const MAX_WAIT: Duration = Duration::from_secs(30);

tokio::task_local! {
    /// The flights whose computations are being polled, from the outermost to the innermost.
    static COMPUTING: Vec<Arc<Flight>>;
}

#[derive(Default)]
pub(crate) struct Flights {
    by_key: Mutex<HashMap<Box<str>, Entry>>,
}

#[derive(Default)]
struct Entry {
    flight: Arc<Flight>,
    seats: usize,
}

#[derive(Default)]
struct Flight {
    /// The caller that holds this lock leads. The others queue for it, in the order of their arrival.
    progress: sync::Mutex<Progress>,
    is_outdated: AtomicBool,
}

#[derive(Default)]
struct Progress {
    json: Option<Arc<[u8]>>,
    failures: u8,
}

/// One caller's part in a flight. The flight ends with its last seat, or when it has a result.
pub(crate) struct Seat<'a> {
    flights: &'a Flights,
    key: &'a str,
    flight: Arc<Flight>,
}

/// What a caller is to do, once it has waited.
pub(crate) enum Turn<'a> {
    /// Take this result of another caller's.
    Share(Arc<[u8]>),
    /// Compute while the others wait.
    Lead(Lead<'a>),
    /// Compute beside the others.
    Alone,
}

/// Dropping this without an outcome passes the lead on.
pub(crate) struct Lead<'a> {
    seat: &'a Seat<'a>,
    progress: sync::MutexGuard<'a, Progress>,
}

impl Flights {
    /// Joins the flight of `key`, or begins one.
    pub(crate) fn join<'a>(&'a self, key: &'a str) -> Seat<'a> {
        let mut by_key = self.by_key.lock();
        let entry = by_key.entry(key.into()).or_default();
        entry.seats += 1;
        Seat { flights: self, key, flight: entry.flight.clone() }
    }

    /// Keeps later callers out of the flight of `key`, whose data has changed.
    pub(crate) fn outdate(&self, key: &str) {
        if let Some(entry) = self.by_key.lock().remove(key) {
            entry.flight.is_outdated.store(true, Ordering::SeqCst);
        }
    }
}

impl Seat<'_> {
    pub(crate) async fn turn(&self) -> Turn<'_> {
        // A computation that asks for its own key would wait for itself.
        let is_own = |flights: &Vec<_>| flights.iter().any(|flight| self.is_on(flight));
        if COMPUTING.try_with(is_own) == Ok(true) {
            return Turn::Alone;
        }
        let Ok(progress) = timeout(MAX_WAIT, self.flight.progress.lock()).await else {
            return Turn::Alone;
        };
        match &progress.json {
            Some(json) => Turn::Share(json.clone()),
            None if progress.failures < MAX_FAILURES => Turn::Lead(Lead { seat: self, progress }),
            None => Turn::Alone,
        }
    }

    pub(crate) fn is_outdated(&self) -> bool {
        self.flight.is_outdated.load(Ordering::SeqCst)
    }

    fn is_on(&self, flight: &Arc<Flight>) -> bool {
        Arc::ptr_eq(flight, &self.flight)
    }

    /// Ends the flight for later callers if `should_end` says so, unless it has ended.
    fn end_flight_if(&self, should_end: impl FnOnce(&mut Entry) -> bool) {
        let mut by_key = self.flights.by_key.lock();
        if let Some(entry) = by_key.get_mut(self.key)
            && self.is_on(&entry.flight)
            && should_end(entry)
        {
            by_key.remove(self.key);
        }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.end_flight_if(|entry| {
            entry.seats -= 1;
            entry.seats == 0
        });
    }
}

impl Lead<'_> {
    /// Marks `computation` as this flight's own.
    pub(crate) fn enclose<F: Future>(
        &self,
        computation: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let mut computing = COMPUTING.try_with(Clone::clone).unwrap_or_default();
        computing.push(self.seat.flight.clone());
        COMPUTING.scope(computing, computation)
    }

    pub(crate) fn share(mut self, json: Vec<u8>) {
        self.progress.json = Some(json.into());
        self.seat.end_flight_if(|_| true);
    }

    pub(crate) fn fail(mut self) {
        self.progress.failures += 1;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_caller_does_not_wait_for_ever() {
        let flights = Flights::default();
        let first = flights.join("key");
        let lead = first.turn().await;
        assert!(matches!(lead, Turn::Lead(_)));

        let began = Instant::now();
        assert!(matches!(flights.join("key").turn().await, Turn::Alone));
        assert_eq!(began.elapsed(), MAX_WAIT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_computation_does_not_wait_for_itself() {
        let flights = Flights::default();
        let outer = flights.join("key");
        let Turn::Lead(lead) = outer.turn().await else { panic!("the first caller leads") };

        let began = Instant::now();
        assert!(matches!(lead.enclose(flights.join("key").turn()).await, Turn::Alone));
        assert_eq!(began.elapsed(), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_leads_after_two_failures() {
        let flights = Flights::default();
        let seat = flights.join("key");
        for _ in 0..2 {
            let Turn::Lead(lead) = seat.turn().await else { panic!("it leads too seldom") };
            lead.fail();
        }
        assert!(matches!(seat.turn().await, Turn::Alone));
    }

    #[test]
    fn a_flight_leaves_nothing_behind() {
        let flights = Flights::default();
        drop([flights.join("key"), flights.join("key")]);
        assert!(flights.by_key.lock().is_empty());
    }
}
