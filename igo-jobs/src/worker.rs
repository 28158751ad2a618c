//! Saying which jobs an app runs.

use std::{any::TypeId, collections::HashMap, fmt, sync::Arc};

use igo_core::{
    App, Result, Stop,
    anyhow::{Context, ensure},
};

use crate::{
    Job, Jobs,
    cron::Lines,
    jobs::validate_name,
    plugin::JobQueue,
    runner::{Handler, Runner},
    store::Store,
};

/// One each for claiming, completing, the heartbeat, recovery, and cron or the gauges.
const CONNECTIONS: u32 = 5;

/// The jobs and the cron lines of an app, from [`Jobs::work`].
#[must_use = "no job runs until `start` is called"]
pub struct Worker<'a, S> {
    app: &'a mut App,
    jobs: Jobs,
    state: S,
    types: HashMap<&'static str, TypeId>,
    handlers: Vec<Handler>,
    cron: Lines,
    /// The first mistake, which `start` reports.
    outcome: Result,
}

impl Jobs {
    /// Begins the list of the jobs that this app runs. Each gets a clone of `state`.
    pub fn work<'a, S>(&self, app: &'a mut App, state: S) -> Worker<'a, S> {
        let (types, handlers, cron) = Default::default();
        Worker { app, jobs: self.clone(), state, types, handlers, cron, outcome: Ok(()) }
    }
}

impl<S: Clone> Worker<'_, S> {
    /// Runs the jobs of this kind. Any kind that is not named is left in the queue.
    pub fn job<J: Job<State = S>>(mut self) -> Self {
        let added = self.add::<J>().with_context(|| format!("the job '{}' cannot run", J::NAME));
        Self { outcome: self.outcome.and(added), ..self }
    }

    /// Enqueues `job` at each time of `schedule`, once across all replicas, and runs it.
    ///
    /// The schedule has cron's five fields, such as `0 3 * * *`, and is in UTC. Times of the last hour
    /// at which no replica was running are made up for. Of the job's options, a time to run has no
    /// effect, and `deduplicate` is refused.
    pub fn cron<J: Job<State = S>>(mut self, schedule: &str, job: J) -> Self {
        let added = self.cron.add(schedule, &job, self.jobs.settings.max_attempts.unsigned_abs());
        let added = added.with_context(|| format!("the job '{}' cannot be scheduled", J::NAME));
        Self { outcome: self.outcome.and(added), ..self }.job::<J>()
    }

    /// Adds the plugin `job_queue`, which works from the end of start-up until the drain. In a
    /// script it does nothing.
    ///
    /// # Errors
    ///
    /// It names a job that has a bad schedule, or the same name as another.
    pub fn start(self) -> Result {
        let Self { app, jobs, handlers, cron, outcome, .. } = self;
        outcome?;
        let runner = Arc::new(Runner::new(handlers, Stop::at_drain(app.handle())));
        let is_first = jobs.runner.set(Arc::downgrade(&runner)).is_ok();
        ensure!(is_first, "Jobs::work was started twice: name all jobs in one list");
        // With connections of its own, a replica whose handlers fill the pool does not look dead.
        let store = Store::new(jobs.db.side_pool(app, "Jobs", CONNECTIONS)?);
        app.add(JobQueue::new(jobs.settings, store, runner, cron));
        Ok(())
    }

    fn add<J: Job<State = S>>(&mut self) -> Result {
        validate_name::<J>()?;
        match self.types.insert(J::NAME, TypeId::of::<J>()) {
            Some(known) => ensure!(known == TypeId::of::<J>(), "another type has the same name"),
            None => self.handlers.push(Handler::new::<J>(self.app, self.state.clone())?),
        }
        Ok(())
    }
}

impl<S> fmt::Debug for Worker<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("jobs", &self.types.keys()).finish_non_exhaustive()
    }
}
