//! The builder that registers the jobs that an app runs.

use std::{any::TypeId, collections::HashMap, fmt, sync::Arc};

use igo_core::{App, Error, Result, Stop, anyhow::ensure};

use crate::{
    Job, Jobs,
    cron::CronLines,
    jobs::validate_name,
    replica::JobQueue,
    runner::{Handler, Runner},
    store::Store,
};

/// The size of the queue's own pool: one connection each for claiming, completing, the heartbeat,
/// recovery and the vacuum, and one for cron and the gauges.
const CONNECTIONS: u32 = 6;

/// The jobs and the cron lines of an app, from [`Jobs::work`].
#[must_use = "no job runs until `start` is called"]
pub struct Worker<'a, S> {
    app: &'a mut App,
    jobs: Jobs,
    state: S,
    /// The type that has each name.
    types: HashMap<&'static str, TypeId>,
    handlers: Vec<Handler>,
    cron: CronLines,
    /// The first registration error, which `start` returns.
    first_error: Option<Error>,
}

impl Jobs {
    /// Begins the list of the jobs that this app runs. Each gets a clone of `state`.
    pub fn work<'a, S>(&self, app: &'a mut App, state: S) -> Worker<'a, S> {
        Worker {
            app,
            jobs: self.clone(),
            state,
            types: HashMap::new(),
            handlers: Vec::new(),
            cron: CronLines::default(),
            first_error: None,
        }
    }
}

impl<S: Clone> Worker<'_, S> {
    /// Registers this kind of job to be run. Jobs of kinds that are not registered stay in the
    /// queue.
    pub fn job<J: Job<State = S>>(mut self) -> Self {
        if let Err(error) = self.add_handler::<J>() {
            self.first_error
                .get_or_insert(error.context(format!("the job '{}' cannot run", J::NAME)));
        }
        self
    }

    /// Enqueues `job` at each time of `schedule`, once across all replicas, and runs it.
    ///
    /// The schedule has cron's five fields, such as `0 3 * * *`, and is in UTC. Times in the last
    /// hour that were missed because no replica was running are enqueued late. In the job's
    /// options, `run_at` and `delay` have no effect, and `deduplicate` is refused.
    pub fn cron<J: Job<State = S>>(mut self, schedule: &str, job: J) -> Self {
        let max_attempts = self.jobs.settings.max_attempts.unsigned_abs();
        if let Err(error) = self.cron.add(schedule, &job, max_attempts) {
            let error = error.context(format!("the job '{}' cannot be scheduled", J::NAME));
            self.first_error.get_or_insert(error);
        }
        self.job::<J>()
    }

    /// Adds the plugin `job_queue`, which runs jobs from the end of start-up until the drain. In a
    /// script it does nothing.
    ///
    /// # Errors
    ///
    /// Returns an error that names the job if a job has an invalid schedule or the same name as
    /// another.
    pub fn start(self) -> Result {
        let Self { app, jobs, handlers, cron, first_error, .. } = self;
        if let Some(error) = first_error {
            return Err(error);
        }
        let runner = Arc::new(Runner::new(handlers, Stop::at_drain(&app.handle())));
        let is_first = jobs.runner.set(Arc::downgrade(&runner)).is_ok();
        ensure!(is_first, "Jobs::work was started twice: name all jobs in one list");
        // The queue has its own pool, so that heartbeats continue when handlers exhaust the app's
        // pool. Otherwise the replica would look dead.
        let store = Store::new(jobs.db.side_pool(app, "Jobs", CONNECTIONS)?);
        app.add(JobQueue::new(jobs.settings, store, runner, cron));
        Ok(())
    }

    fn add_handler<J: Job<State = S>>(&mut self) -> Result {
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
