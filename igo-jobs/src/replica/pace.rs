//! How many jobs to claim beyond the free slots. Short jobs need that for throughput. Claiming slow
//! jobs ahead would only keep them from other replicas.

use std::{iter::Sum, time::Duration};

/// A replica claims as many more jobs as it expects to start within this time.
const LOOK_AHEAD: Duration = Duration::from_millis(20);
const MAX_CLAIM_AHEAD: usize = 256;

/// The jobs that have finished running since the last claim.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Pace {
    finished: usize,
    total_run_time: Duration,
}

impl Pace {
    pub(super) fn count(&mut self, run_time: Duration) {
        self.finished += 1;
        self.total_run_time += run_time;
    }

    pub(super) fn jobs_to_claim_ahead(self, slots: usize) -> usize {
        // Each slot starts one job in every `total_run_time / finished`.
        let slot_time = slots as u128 * LOOK_AHEAD.as_nanos();
        let expected = slot_time * self.finished as u128 / self.total_run_time.as_nanos().max(1);
        // A few quick jobs prove little, so the number at most doubles from claim to claim.
        let limit = MAX_CLAIM_AHEAD.min(2 * self.finished);
        expected.min(limit as u128) as usize
    }
}

impl Sum for Pace {
    fn sum<I: Iterator<Item = Self>>(paces: I) -> Self {
        paces.fold(Self::default(), |sum, pace| Self {
            finished: sum.finished + pace.finished,
            total_run_time: sum.total_run_time + pace.total_run_time,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quick_jobs_are_claimed_ahead() {
        let ahead_after = |finished: u32, millis_each| {
            let total_run_time = finished * Duration::from_millis(millis_each);
            Pace { finished: finished as usize, total_run_time }.jobs_to_claim_ahead(10)
        };
        assert_eq!(ahead_after(0, 0), 0);
        assert_eq!(ahead_after(1, 0), 2);
        assert_eq!(ahead_after(500, 0), 256);
        assert_eq!(ahead_after(50, 10), 20);
        assert_eq!(ahead_after(10, 1000), 0);
    }
}
