//! The deadline of each shutdown step after the drain.
//!
//! ```text
//! |------------- timeout ---------------------------|
//! |------------- drain -------------|--- reserve ---|
//!                                   | hook | closing|
//! ```
//!
//! These are deadlines and not fixed slots: a step that ends early leaves its time to the next.

use tokio::time::Instant;

use super::Policy;

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) hook: Instant,
    /// One margin before the end, which is left for the plugins' `finish`.
    pub(super) reports: Instant,
    /// Two margins before the ceiling: one until the forced exit, and one for its log line.
    pub(super) end: Instant,
}

impl Schedule {
    pub(super) fn after(drain_deadline: Instant, policy: &Policy) -> Self {
        let hook = drain_deadline + policy.reserve() / 2;
        let end = drain_deadline + policy.reserve() - 2 * policy.margin();
        Self { hook, reports: end - policy.margin(), end }
    }

    /// Returns the deadline of closing step `index` of `count`. It leaves an equal share of the
    /// reserve's second half to each later step and to the reports, however long this one hangs.
    pub(super) fn closing(&self, index: usize, count: usize) -> Instant {
        let part = (index + 1) as f64 / (count + 1) as f64;
        self.hook + (self.end - self.hook).mul_f64(part)
    }
}
