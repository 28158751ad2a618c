//! Chooses stored jobs.

use crate::store::Param;

/// A job's [`JobState`], from the columns of its row.
pub(super) const STATE: &str = "
    case when locked_at is not null then 'running'
         when attempts >= max_attempts then 'failed'
         when run_at <= now() then 'due' else 'scheduled' end";

/// Where a stored job is in its life. A job that has succeeded is deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobState {
    /// It waits for a replica.
    Due,
    /// It waits for its time, for a retry or for the end of a snooze.
    Scheduled,
    /// A replica has claimed it.
    Running,
    /// It has failed for good.
    Failed,
}

impl JobState {
    pub(crate) const ALL: [Self; 4] = [Self::Due, Self::Scheduled, Self::Running, Self::Failed];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Due => "due",
            Self::Scheduled => "scheduled",
            Self::Running => "running",
            Self::Failed => "failed",
        }
    }
}

/// Which jobs to retry or cancel. A job must meet every condition.
///
/// ```
/// use igo_jobs::{Filter, JobState};
///
/// let failed_webhooks = Filter::all().name("webhook").state(JobState::Failed);
/// let one_job = Filter::ids([17]);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Filter {
    pub(crate) ids: Option<Vec<i64>>,
    name: Option<String>,
    state: Option<&'static str>,
    pub(crate) limit: Option<i64>,
}

impl Filter {
    /// Every job.
    pub fn all() -> Self {
        Self { ids: None, name: None, state: None, limit: None }
    }

    /// The jobs with these ids.
    pub fn ids(ids: impl IntoIterator<Item = i64>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..Self::all() }
    }

    /// Only the jobs of this name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Only the jobs in this state.
    pub fn state(self, state: JobState) -> Self {
        Self { state: Some(state.as_str()), ..self }
    }

    /// Only the oldest `limit` of those that meet the other conditions.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit.into()), ..self }
    }

    /// The same conditions, for these jobs only.
    pub(super) fn narrowed_to(&self, ids: &[i64]) -> Self {
        Self { ids: Some(ids.to_vec()), limit: None, ..self.clone() }
    }

    /// Returns a query for `columns` of the view of jobs. It has the [`params`](Self::params), and
    /// leaves out jobs that do not meet `also`.
    pub(super) fn query(columns: &str, also: &str) -> String {
        format!(
            "select {columns} from graphile_worker.jobs
             where ($1 is null or id = any($1)) and ($2 is null or task_identifier = $2)
             and ($3 is null or {STATE} = $3) and {also}
             order by id limit $4"
        )
    }

    pub(super) fn params(&self) -> [&dyn Param; 4] {
        [&self.ids, &self.name, &self.state, &self.limit]
    }
}
