//! How often and how long borrowers have waited.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::time::Instant;

use crate::Gauge;

#[derive(Default)]
pub(super) struct Waits {
    count: AtomicU64,
    microseconds: AtomicU64,
}

/// One wait, which is counted when this is dropped.
pub(super) struct Wait<'a> {
    waits: &'a Waits,
    began: Instant,
}

impl Waits {
    pub(super) fn begin(&self) -> Wait<'_> {
        Wait { waits: self, began: Instant::now() }
    }

    pub(super) fn gauges(&self) -> [Gauge; 2] {
        let count = self.count.load(Relaxed);
        let micros = self.microseconds.load(Relaxed);
        [
            Gauge::new("pool_waits_total", "Borrowers that had to wait.", count as f64),
            Gauge::new("pool_wait_seconds_total", "Time spent waiting.", micros as f64 / 1e6),
        ]
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.waits.count.fetch_add(1, Relaxed);
        self.waits.microseconds.fetch_add(self.began.elapsed().as_micros() as u64, Relaxed);
    }
}
