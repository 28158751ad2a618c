//! The builder that registers the jobs that an app runs.

use std::{
    any::TypeId,
    fmt,
    sync::{Arc, OnceLock},
};

use igo_core::{
    __private::sandbox,
    App, Error, Result, Stop,
    anyhow::{Context, anyhow, ensure},
};

use crate::{
    Job, Jobs,
    cron::{CronLine, Schedule},
    job::Surroundings,
    options::validate_name,
    replica::JobQueue,
    runner::{Handler, Runner},
    schema::Purpose,
    settings::limit_key,
    store::{CONNECTIONS, Store},
};

/// The jobs and the cron lines of an app, from [`Jobs::work`].
#[must_use = "no job runs until `start` is called"]
pub struct Worker<'a, S> {
    app: &'a mut App,
    jobs: Jobs,
    state: S,
    handlers: Vec<Handler>,
    /// The type of each handler's job.
    types: Vec<TypeId>,
    /// The index of the handler that was named last.
    latest: Option<usize>,
    cron_lines: Vec<CronLine>,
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
            handlers: Vec::new(),
            types: Vec::new(),
            latest: None,
            cron_lines: Vec::new(),
            first_error: None,
        }
    }
}

impl<S: Clone> Worker<'_, S> {
    /// Registers this kind of job to be run. Jobs of kinds that are not registered stay in the
    /// queue.
    pub fn job<J: Job<State = S>>(mut self) -> Self {
        match self.add_handler::<J>().with_context(|| format!("the job '{}' cannot run", J::NAME)) {
            Ok(index) => self.latest = Some(index),
            Err(error) => self.note(error),
        }
        self
    }

    /// Lets a replica run at most `limit` jobs at a time of the kind that was registered last, so
    /// that they leave room for the others. The setting `jobs.limits.<job>` overrides it.
    pub fn limit(mut self, limit: u16) -> Self {
        match self.latest {
            Some(index) => self.handlers[index].limit = Some(limit),
            None => self.note(anyhow!("`limit` must follow the job that it limits")),
        }
        self
    }

    /// Enqueues `job` at each time of `schedule`, once across all replicas, and runs it.
    ///
    /// The schedule has cron's five fields, such as `0 3 * * MON-FRI`, or is a word such as `@daily`.
    /// It is in UTC. Times in the last hour that were missed because no replica was running are
    /// enqueued late. In the job's options, `run_at` and `delay` have no effect.
    pub fn cron<J: Job<State = S>>(self, schedule: &str, job: J) -> Self {
        self.add_cron_line(Schedule::in_utc(schedule), job)
    }

    /// Like [`cron`](Self::cron), by the clocks of a time zone such as `Europe/Paris`.
    ///
    /// A time that the change to summer time skips runs once just after it, and a time that comes
    /// twice runs once. A schedule whose hour is `*` goes on through both changes as in any hour.
    pub fn cron_in<J: Job<State = S>>(self, zone: &str, schedule: &str, job: J) -> Self {
        self.add_cron_line(Schedule::in_zone(zone, schedule), job)
    }

    /// Adds the plugin `job_queue`, which runs jobs from the end of start-up until the drain. In a
    /// script it does nothing.
    ///
    /// # Errors
    ///
    /// Returns an error that names the job if a job has an invalid schedule or the same name as
    /// another, and one that names the missing rights if the database's role could not run jobs.
    pub fn start(mut self) -> Result {
        if let Some(error) = self.first_error.take() {
            return Err(error);
        }
        self.apply_limits_from_settings();
        let Self { app, jobs, handlers, cron_lines, .. } = self;
        let runs_jobs = jobs.settings.concurrency > 0;
        // A test that runs its jobs by hand does not expect others to appear.
        let runs_cron = !cron_lines.is_empty() && (runs_jobs || sandbox(app).is_none());
        for (is_wanted, purpose) in [(runs_jobs, Purpose::Run), (runs_cron, Purpose::Cron)] {
            if is_wanted && app.mode().is_service() {
                jobs.missing_rights.allow(purpose)?;
            }
        }

        let surroundings = Surroundings {
            store: jobs.store.clone(),
            recover_after: jobs.settings.recover_after,
            hand_back_at: OnceLock::new(),
        };
        let stop = Stop::at_drain(&app.handle());
        let runner = Arc::new(Runner::new(handlers, cron_lines, stop, surroundings));
        let is_first = jobs.runner.set(Arc::downgrade(&runner)).is_ok();
        ensure!(is_first, "Jobs::work was started twice: name all jobs in one list");
        // The queue has its own pool, so that heartbeats continue when handlers exhaust the app's
        // pool. Otherwise the replica would look dead.
        let store = Store::on_own_pool(jobs.store.db.side_pool(app, "Jobs", CONNECTIONS)?);
        app.add(JobQueue::new(app.handle(), &jobs, store, runner, runs_cron));
        Ok(())
    }

    fn add_handler<J: Job<State = S>>(&mut self) -> Result<usize> {
        validate_name(J::NAME)?;
        if let Some(index) = self.handlers.iter().position(|handler| handler.name == J::NAME) {
            ensure!(self.types[index] == TypeId::of::<J>(), "another type has the same name");
            return Ok(index);
        }
        self.handlers.push(Handler::new::<J>(self.app, self.state.clone())?);
        self.types.push(TypeId::of::<J>());
        Ok(self.handlers.len() - 1)
    }

    fn add_cron_line<J: Job<State = S>>(mut self, schedule: Result<Schedule>, job: J) -> Self {
        let max_attempts = self.jobs.settings.max_attempts;
        let line = schedule
            .and_then(|schedule| CronLine::new(schedule, &job, max_attempts, &self.cron_lines));
        match line.with_context(|| format!("the job '{}' cannot be scheduled", J::NAME)) {
            Ok(line) => self.cron_lines.push(line),
            Err(error) => self.note(error),
        }
        self.job::<J>()
    }

    /// A limit for an unknown job only warns, so that it cannot prevent a rollback.
    fn apply_limits_from_settings(&mut self) {
        for (name, limit) in &self.jobs.settings.limits {
            let mut is_known = false;
            for handler in &mut self.handlers {
                if limit_key(handler.name) == limit_key(name) {
                    handler.limit = Some(*limit);
                    is_known = true;
                }
            }
            if !is_known {
                let key = format!("jobs.limits.{name}");
                let complaint = self.app.config().invalid(&key, "no job has this name");
                tracing::warn!(target: "igo", "{complaint}");
            }
        }
    }

    fn note(&mut self, error: Error) {
        self.first_error.get_or_insert(error);
    }
}

impl<S> fmt::Debug for Worker<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.handlers.iter().map(|handler| handler.name).collect();
        f.debug_struct("Worker").field("jobs", &names).finish_non_exhaustive()
    }
}
