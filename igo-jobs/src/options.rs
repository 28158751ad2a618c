//! When and how one job runs.

use std::time::{Duration, SystemTime};

use igo_core::{Result, anyhow::ensure};

/// How far from now a job's time to run may be. This is enough for any job, and stays within the
/// range of PostgreSQL's timestamps.
pub(crate) const MAX_SCHEDULE_DISTANCE: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

const MAX_KEY_CHARS: usize = 512;
/// The limit for the name of a job, and for that of a serial queue.
const MAX_NAME_CHARS: usize = 128;

/// When and how a job runs. By default it is due at once, and has no key, queue or timeout.
///
/// Each kind of job sets its defaults in [`Job::options`](crate::Job::options), and
/// [`Jobs::enqueue_with`](crate::Jobs::enqueue_with) overrides them individually.
///
/// ```
/// use std::time::Duration;
///
/// let later = igo_jobs::Options::new().delay(Duration::from_secs(60)).replace("reindex:7");
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options {
    pub(crate) due: Option<Due>,
    pub(crate) priority: Option<i16>,
    pub(crate) key: Option<(String, KeyMode)>,
    pub(crate) queue: Option<String>,
    pub(crate) attempts: Option<u16>,
    pub(crate) timeout: Option<Duration>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Due {
    At(SystemTime),
    After(Duration),
}

impl Due {
    /// How far in the past or in the future it is.
    fn distance_from_now(self) -> Duration {
        match self {
            Self::At(time) => time.elapsed().unwrap_or_else(|in_future| in_future.duration()),
            Self::After(delay) => delay,
        }
    }
}

/// What happens if a job with the same key exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyMode {
    Replace,
    Deduplicate,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job no sooner than `time`.
    pub fn run_at(self, time: impl Into<SystemTime>) -> Self {
        Self { due: Some(Due::At(time.into())), ..self }
    }

    /// Runs the job no sooner than `delay` from now, by the database's clock.
    pub fn delay(self, delay: Duration) -> Self {
        Self { due: Some(Due::After(delay)), ..self }
    }

    /// Among the jobs that are due, lower numbers run first. The default is 0.
    pub fn priority(self, priority: i16) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Replaces a waiting job that has this key. If that job is already running, it continues, but
    /// is not retried.
    ///
    /// All kinds of job share one namespace of keys. A key has at most 512 characters.
    pub fn replace(self, key: impl Into<String>) -> Self {
        Self { key: Some((key.into(), KeyMode::Replace)), ..self }
    }

    /// Does not enqueue the job if a job with this key is waiting or running.
    ///
    /// That job does not wait for this transaction, so it may read its data before the commit. If
    /// a job must see the transaction's changes, use [`replace`](Self::replace).
    pub fn deduplicate(self, key: impl Into<String>) -> Self {
        Self { key: Some((key.into(), KeyMode::Deduplicate)), ..self }
    }

    /// Puts the job in a serial queue, whose jobs run one at a time across all replicas, in the
    /// order in which they are due. A job that waits for a retry lets the next ones pass.
    ///
    /// A name has at most 128 characters. There may be many, such as one for each user.
    pub fn serial_queue(self, name: impl Into<String>) -> Self {
        Self { queue: Some(name.into()), ..self }
    }

    /// Sets the maximum number of attempts, from 1 to 32,767. The default is `jobs.max_attempts`.
    pub fn max_attempts(self, attempts: u16) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// Drops an attempt that takes longer than `limit`, and counts it as failed.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Takes each option that is not set here from `defaults`.
    pub(crate) fn or(self, defaults: Self) -> Self {
        Self {
            due: self.due.or(defaults.due),
            priority: self.priority.or(defaults.priority),
            key: self.key.or(defaults.key),
            queue: self.queue.or(defaults.queue),
            attempts: self.attempts.or(defaults.attempts),
            timeout: self.timeout.or(defaults.timeout),
        }
    }

    /// Rejects options that the database would reject, since a database error would also abort the
    /// caller's transaction.
    pub(crate) fn validate(&self) -> Result {
        if let Some((key, _)) = &self.key {
            validate_text("its key", key, MAX_KEY_CHARS)?;
        }
        if let Some(queue) = &self.queue {
            validate_text("its queue's name", queue, MAX_NAME_CHARS)?;
        }
        if let Some(attempts) = self.attempts {
            ensure!((1..=32_767).contains(&attempts), "its attempts must be from 1 to 32767");
        }
        ensure!(self.timeout != Some(Duration::ZERO), "its time-out must be above zero");
        if let Some(due) = self.due {
            ensure!(
                due.distance_from_now() <= MAX_SCHEDULE_DISTANCE,
                "its time to run must be within 1000 years of now"
            );
        }
        Ok(())
    }
}

pub(crate) fn validate_name(name: &str) -> Result {
    validate_text("its name", name, MAX_NAME_CHARS)
}

/// Rejects text that the queue's tables cannot hold.
fn validate_text(what: &str, text: &str, longest: usize) -> Result {
    let fits = (1..=longest).contains(&text.chars().count());
    ensure!(fits && !text.contains('\0'), "{what} must have 1 to {longest} characters, and no NUL");
    Ok(())
}
