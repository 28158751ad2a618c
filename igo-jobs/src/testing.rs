//! What an app's tests use to look at jobs, and to run them at once.

use std::{slice, sync::Arc, time::SystemTime};

use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};

use crate::{
    Job, Jobs,
    attempt::Attempt,
    payload, report,
    runner::Runner,
    store::{Claimed, Ended, Fate, Outcome, Room},
};

impl Jobs {
    /// For tests: returns every stored job of this kind, in the order in which they were enqueued.
    /// That includes those that are running or have failed.
    pub async fn enqueued<J: Job>(&self) -> Result<Vec<J>> {
        const PAYLOADS: &str = "
            select payload::text from graphile_worker._private_jobs as jobs
            join graphile_worker._private_tasks as tasks on tasks.id = task_id
            where identifier = $1 order by created_at, jobs.id";
        let mut jobs = Vec::new();
        for row in self.store.query(PAYLOADS, &[&J::NAME]).await? {
            let stored = payload::read(row.get(0))?;
            jobs.push(payload::decode(stored.value)?);
        }
        Ok(jobs)
    }

    /// For tests: runs the jobs that are due, one after another, and those that they enqueue, until
    /// none is due. Returns the number of attempts that it ran.
    ///
    /// # Errors
    ///
    /// It stops at the first job that fails, and returns that job's error. It also fails unless
    /// `jobs.concurrency` is 0, which keeps the app from running the same jobs in the background.
    pub async fn run_due(&self) -> Result<usize> {
        let runner = self.runner_for_test()?;
        let mut attempts = 0;
        while let Some(Claimed { claim, kind, payload }) = self.claim_one(&runner).await? {
            let outcome = runner.run(kind, &Arc::new(Attempt::new(claim.clone())), payload).await;
            let ended = Ended { claim, outcome };
            let fate = self.store.record(slice::from_ref(&ended)).await?[0];
            ensure!(fate != Fate::Busy, "an open transaction has locked {}", ended.claim);
            report::fate(&ended, fate);
            if let Outcome::Failed { error, .. } = ended.outcome {
                bail!("{} failed: {error}", ended.claim);
            }
            attempts += 1;
        }
        Ok(attempts)
    }

    /// For tests: like [`run_due`](Self::run_due), but it first makes the jobs due that are
    /// scheduled, have snoozed or wait for a retry. They keep their order. A job that is scheduled
    /// or snoozes during this call waits for the next one.
    pub async fn run_scheduled(&self) -> Result<usize> {
        const MAKE_DUE: &str = "
            update graphile_worker._private_jobs as job
            set run_at = now() - scheduled.places_from_last * interval '1 microsecond'
            from (
                select id, row_number() over (order by run_at desc, id desc) as places_from_last
                from graphile_worker._private_jobs where is_available and run_at > now()
            ) as scheduled
            where job.id = scheduled.id";
        self.runner_for_test()?;
        self.store.query(MAKE_DUE, &[]).await?;
        self.run_due().await
    }

    /// For tests: calls [`enqueue_cron`](Self::enqueue_cron), and then [`run_due`](Self::run_due).
    pub async fn run_cron<J: Job>(&self, time: impl Into<SystemTime>) -> Result<usize> {
        self.runner_for_test()?;
        self.enqueue_cron::<J>(time).await?;
        self.run_due().await
    }

    /// For tests: enqueues the cron job `J` as cron would at `time`, which becomes its `cron_time`.
    /// Unless `jobs.concurrency` is 0, the app runs it in the background.
    ///
    /// # Errors
    ///
    /// It fails if `time` is not on the job's schedule, and names the next time that is.
    pub async fn enqueue_cron<J: Job>(&self, time: impl Into<SystemTime>) -> Result {
        let time = time.into();
        let runner = self.live_runner()?;
        let lines: Vec<_> =
            runner.cron_lines.iter().filter(|line| line.name.job == J::NAME).collect();
        let next = lines.iter().filter_map(|line| line.schedule.first_from(time)).min();
        let next = next.with_context(|| format!("the job '{}' has no cron line", J::NAME))?;
        ensure!(
            next == time,
            "the job '{}' is not scheduled for that time, and its next one is {}",
            J::NAME,
            humantime::format_rfc3339_seconds(next),
        );
        for line in lines {
            if line.schedule.first_from(time) == Some(time) {
                line.job_for(time, None)?.store(&mut &self.store.db).await?;
            }
        }
        self.announcer.announce(1);
        Ok(())
    }

    fn runner_for_test(&self) -> Result<Arc<Runner>> {
        ensure!(
            self.settings.concurrency == 0,
            "running jobs from a test needs the setting jobs.concurrency = 0"
        );
        self.live_runner()
    }

    fn live_runner(&self) -> Result<Arc<Runner>> {
        let runner = self.runner.get().and_then(|runner| runner.upgrade());
        runner.context("running jobs from a test needs a live app that has called Jobs::work")
    }

    async fn claim_one(&self, runner: &Runner) -> Result<Option<Claimed>> {
        let room = Room { total: 1, by_kind: vec![1; runner.names.len()] };
        let mut walk_after = None;
        loop {
            let mut haul = self.store.claim(&runner.names, &room, walk_after).await?;
            walk_after = haul.walked_to;
            if !haul.jobs.is_empty() || walk_after.is_none() {
                return Ok(haul.jobs.pop());
            }
        }
    }
}
