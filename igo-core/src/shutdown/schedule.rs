//! The deadline of each shutdown step.
//!
//! ```text
//! |------------- timeout ---------------------------|
//! |------------- drain -------------|--- reserve ---|
//!                                   | hook | closing|
//! ```
//!
//! These are deadlines and not fixed slots: a step that ends early leaves its time to the next.

use tokio::time::Instant;

use crate::policy::Policy;

#[derive(Debug)]
pub(super) struct Schedule {
    pub(super) drain: Instant,
    pub(super) hook: Instant,
    /// Two margins before the ceiling: one until the forced exit, and one for its log line.
    pub(super) end: Instant,
}

impl Schedule {
    pub(super) fn new(policy: &Policy, from: Instant, crashed: bool) -> Self {
        let reserve = policy.reserve();
        let allowed = policy.timeout - reserve;
        let drain = from + if crashed { allowed.min(reserve) } else { allowed };
        Self { drain, hook: drain + reserve / 2, end: drain + reserve - 2 * policy.margin() }
    }

    /// Returns the deadline of closing step `index` of `count`. It leaves an equal share of the
    /// reserve's second half to each later step and to the reports, however long this one hangs.
    pub(super) fn closing(&self, index: usize, count: usize) -> Instant {
        let part = (index + 1) as f64 / (count + 1) as f64;
        self.hook + (self.end - self.hook).mul_f64(part)
    }
}
