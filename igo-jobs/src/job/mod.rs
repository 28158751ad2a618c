//! The [`Job`] trait, and the context that a running job receives.

mod context;

use std::time::Duration;

use igo_core::Result;
use serde::{Serialize, de::DeserializeOwned};

pub use self::context::JobContext;
pub(crate) use self::context::{Leave, Surroundings};
use crate::Options;

/// One kind of job. A value of it is the payload, which is stored as JSON.
///
/// A job can run more than once. Write to the database with [`JobContext::checkpoint`] or
/// [`JobContext::complete`], and make whatever else it does idempotent. A later release may run a
/// job that an earlier one stored, so give each new field a default.
pub trait Job: Serialize + DeserializeOwned + Send + 'static {
    /// The job's name in the queue, the log and the metrics. It has at most 128 characters. Jobs
    /// that are stored under an old name stay in the queue until a release that knows that name
    /// runs them.
    const NAME: &str;

    /// The state that is passed to [`Jobs::work`](crate::Jobs::work), such as the app's pools.
    type State: Clone + Send + Sync + 'static;

    /// Does the work. After an error or a panic the job is tried again later, unless the error has
    /// [`DoNotRetry`] or this was the last attempt.
    fn run(self, state: Self::State, cx: JobContext) -> impl Future<Output = Result> + Send;

    /// The options that this job is enqueued with.
    fn options(&self) -> Options {
        Options::new()
    }

    /// How long a job of this kind waits after its attempt number `attempt` has failed, counted
    /// from 1.
    ///
    /// The default is e<sup>attempt</sup> seconds, up to 6 hours, less up to a quarter at random.
    /// That keeps jobs which failed together from all coming back together.
    fn wait_before_retry(attempt: u16) -> Duration {
        default_wait(attempt)
    }
}

pub(crate) fn default_wait(attempt: u16) -> Duration {
    let seconds = f64::from(attempt.min(10)).exp();
    Duration::from_secs_f64(seconds * (1.0 - fastrand::f64() / 4.0))
}

/// Makes an error final: the job is kept as failed, whatever attempts it has left.
///
/// ```
/// use igo_core::anyhow::Context;
/// use igo_jobs::DoNotRetry;
///
/// # fn run(text: &str) -> igo_core::Result {
/// let port: u16 = text.parse().context(DoNotRetry)?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("not worth retrying")]
pub struct DoNotRetry;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_default_wait_grows_to_six_hours_and_is_spread() {
        for (attempt, range) in
            [(1, 2.0..2.8), (3, 15.0..20.1), (10, 16e3..22.1e3), (999, 16e3..22.1e3)]
        {
            let waits: BTreeSet<_> = (0..100).map(|_| default_wait(attempt)).collect();
            assert!(waits.iter().all(|wait| range.contains(&wait.as_secs_f64())), "{waits:?}");
            assert!(waits.len() > 90);
        }
    }
}
