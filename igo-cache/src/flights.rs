//! The computations that are running in this process, so that callers of one key can share one.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// The result of a computation, as JSON. It is `None` if the value cannot be written as JSON.
type Json = Option<Vec<u8>>;

/// Callers take turns at filling the cell, until one of them succeeds.
type Cell = Arc<OnceCell<Json>>;

tokio::task_local! {
    /// The flights whose computations are being polled, from the outermost to the innermost.
    static COMPUTING: Vec<Cell>;
}

#[derive(Default)]
pub(crate) struct Flights {
    by_key: Mutex<HashMap<Box<str>, Flight>>,
}

struct Flight {
    cell: Cell,
    seats: usize,
}

/// One caller's part in a flight. The flight ends with its last seat, or when it has a result.
pub(crate) struct Seat<'a> {
    flights: &'a Flights,
    key: &'a str,
    cell: Cell,
}

impl Flights {
    /// Joins the flight of `key`, or begins one.
    pub(crate) fn join<'a>(&'a self, key: &'a str) -> Seat<'a> {
        let mut by_key = self.by_key.lock();
        let begin = || Flight { cell: Cell::default(), seats: 0 };
        let flight = by_key.entry(key.into()).or_insert_with(begin);
        // A computation that asks for its own key would wait for itself.
        let is_own = |cells: &Vec<Cell>| cells.iter().any(|cell| Arc::ptr_eq(cell, &flight.cell));
        if COMPUTING.try_with(is_own) == Ok(true) {
            return Seat { flights: self, key, cell: Cell::default() };
        }
        flight.seats += 1;
        Seat { flights: self, key, cell: flight.cell.clone() }
    }

    /// Keeps later callers out of the flight of `key`, whose data may be out of date.
    pub(crate) fn close(&self, key: &str) {
        self.by_key.lock().remove(key);
    }
}

impl Seat<'_> {
    /// Waits for the flight's result. If no other caller is computing it, this runs `compute`.
    pub(crate) async fn result_or<E>(
        &self,
        compute: impl Future<Output = Result<Json, E>>,
    ) -> Result<Option<&[u8]>, E> {
        let mut computing = COMPUTING.try_with(Clone::clone).unwrap_or_default();
        computing.push(self.cell.clone());
        let json = self.cell.get_or_try_init(|| COMPUTING.scope(computing, compute)).await?;
        Ok(json.as_deref())
    }

    /// Whether later callers can still join this flight.
    pub(crate) fn is_open(&self) -> bool {
        self.flights.by_key.lock().get(self.key).is_some_and(|flight| self.is_on(flight))
    }

    fn is_on(&self, flight: &Flight) -> bool {
        Arc::ptr_eq(&flight.cell, &self.cell)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut by_key = self.flights.by_key.lock();
        let Some(flight) = by_key.get_mut(self.key).filter(|flight| self.is_on(flight)) else {
            return;
        };
        flight.seats -= 1;
        if flight.seats == 0 || self.cell.initialized() {
            by_key.remove(self.key);
        }
    }
}
