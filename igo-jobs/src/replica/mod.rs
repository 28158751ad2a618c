//! One replica's part in working the queue: the plugin, and the services that it starts and drains.
//!
//! ```text
//!   claimer -> board -> slots -> board -> storer
//! ```
//!
//! Each service is a task of its own, so one that waits for the database holds up no other. The
//! [`supervisor`] notices one that panics, and [`health`] one that makes no progress.

mod backlog;
mod board;
mod cancellations;
mod claimer;
mod health;
mod heartbeat;
mod pace;
mod recovery;
mod scheduler;
mod shared;
mod storer;
mod supervisor;
mod unused_queues;
mod vacuum;
mod walk;

use std::{
    mem,
    sync::{Arc, OnceLock},
    time::Duration,
};

use igo_core::{
    Cause, Context, Gauge, Handle, InFlight, Plugin, Result, Stage, anyhow::ensure, async_trait,
};
use parking_lot::Mutex;
use tokio::{
    task::{JoinSet, yield_now},
    time::{Instant, timeout},
};

use self::{
    backlog::Backlog, board::Board, health::Health, heartbeat::Contact, shared::Replica,
    supervisor::Supervisor,
};
use crate::{Jobs, runner::Runner, store::Store};

/// The maximum time that is set aside before the drain deadline to hand back the jobs that are
/// still running.
const MAX_HAND_BACK_TIME: Duration = Duration::from_secs(1);
/// How long a drain waits to sign off. That is only a courtesy to operators.
const SIGN_OFF_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct JobQueue {
    replica: Arc<Replica>,
    slot_count: usize,
    runs_cron: bool,
    backlog: Arc<Backlog>,
    supervisor: Supervisor,
    tasks: Mutex<Tasks>,
    /// How long before the drain deadline jobs are handed back. It is set when the drain begins.
    kept_back: OnceLock<Duration>,
}

/// Dropping these aborts them.
#[derive(Default)]
struct Tasks {
    slots: JoinSet<()>,
    claimer: JoinSet<()>,
    /// The services that go on until the drain is over.
    others: JoinSet<()>,
}

impl JobQueue {
    pub(crate) fn new(
        app: Handle,
        jobs: &Jobs,
        store: Store,
        runner: Arc<Runner>,
        runs_cron: bool,
    ) -> Self {
        let slot_count = jobs.settings.concurrency.into();
        let limits = runner.handlers.iter().map(|handler| handler.limit.map(usize::from));
        let hint = jobs.announcer.hint.clone();
        let replica = Replica {
            board: Board::new(slot_count, limits.collect(), hint.clone()),
            store,
            runner,
            hint,
            health: Health::default(),
            recover_after: jobs.settings.recover_after,
            claims_since_vacuum: Default::default(),
        };
        Self {
            replica: Arc::new(replica),
            slot_count,
            runs_cron,
            backlog: Arc::default(),
            supervisor: Supervisor::new(app),
            tasks: Mutex::default(),
            kept_back: OnceLock::new(),
        }
    }

    fn start_running_jobs(&self, app: &Handle, tasks: &mut Tasks) {
        let Tasks { slots, claimer, others } = tasks;
        let supervisor = &self.supervisor;
        let replica = || self.replica.clone();
        for slot in 0..self.slot_count {
            slots.spawn(supervisor.watch("slot", run_slot(replica(), slot)));
        }
        claimer
            .spawn(supervisor.watch("claimer", once_ready(app.clone(), claimer::run(replica()))));
        others.spawn(supervisor.watch("listener", claimer::listen(replica())));
        others.spawn(supervisor.watch("storer", storer::run(replica())));
        others.spawn(supervisor.watch("watch for cancels", cancellations::run(replica())));

        let contact = Arc::new(Contact::new(self.replica.recover_after));
        others.spawn(supervisor.watch("heartbeat", heartbeat::run(replica(), contact.clone())));
        others.spawn(supervisor.watch("recovery", recovery::run(replica(), contact)));
        others.spawn(supervisor.watch("vacuum", vacuum::run(replica())));
        others.spawn(supervisor.watch("sweep of serial queues", unused_queues::run(replica())));
    }

    /// Resolves once this replica will claim no more jobs, and holds none.
    async fn settled(&self, claimer: &mut JoinSet<()>) {
        claimer.join_next().await;
        self.replica.board.emptied().await;
    }

    /// Aborts the jobs that are still running, and returns them to the queue. It ends before the
    /// drain deadline, so that it can say whether that succeeded.
    async fn hand_back_running_jobs(
        &self,
        cx: &Context,
        tasks: &mut Tasks,
        kept_back: Duration,
    ) -> Result {
        let margin = kept_back / 5;
        // Abort the jobs before handing them back, so that they do not also run on another replica.
        // The wait is limited, because a job that blocks its thread cannot be aborted.
        let _ = timeout(margin, tasks.slots.shutdown()).await;
        for job in self.replica.board.interrupt() {
            cx.hand_back(job);
        }
        tokio::select! {
            biased;
            () = self.settled(&mut tasks.claimer) => {}
            () = cx.deadline_is_within(margin) => {}
        }
        let held = self.replica.board.held_count();
        ensure!(
            held == 0,
            "could not store the outcome of {held} job(s), which will run again after \
             jobs.recover_after"
        );
        Ok(())
    }

    async fn sign_off(&self, cx: &Context, mut tasks: Tasks, kept_back: Duration) {
        let signing_off = async {
            tasks.others.shutdown().await;
            self.replica.store.sign_off().await
        };
        // Without it, the other replicas forget this one after `jobs.recover_after`.
        tokio::select! {
            _ = timeout(SIGN_OFF_TIMEOUT, signing_off) => {}
            () = cx.deadline_is_within(kept_back / 5) => {}
        }
    }
}

/// Runs one job from the board after another, until the drain.
async fn run_slot(replica: Arc<Replica>, slot: usize) {
    let Replica { board, runner, .. } = &*replica;
    while let Some(job) = board.begin(slot, || runner.stop.is_requested()).await {
        // tokio keeps the service that the board has just woken on this thread, which the job may block.
        yield_now().await;
        let outcome = runner.run(job.kind, &job.attempt, job.payload).await;
        board.end(slot, outcome);
    }
}

/// Runs `work` once the app is ready. It skips `work` if start-up failed, since a release that
/// fails to start must neither run nor enqueue jobs.
async fn once_ready(app: Handle, work: impl Future<Output = ()>) {
    app.reached(Stage::Ready).await;
    let start_failed = app.progress().is_some_and(|report| report.cause == Cause::StartFailed);
    if !start_failed {
        work.await;
    }
}

#[async_trait]
impl Plugin for JobQueue {
    fn name(&self) -> &str {
        "job_queue"
    }

    async fn start(&self, cx: &Context) -> Result {
        let replica = &self.replica;
        // After a failure, the first job of each kind registers it.
        let _ = replica.store.register_kinds(&replica.runner.names).await;

        let mut tasks = self.tasks.lock();
        let counting = self.backlog.clone().keep_updated(replica.clone());
        tasks.others.spawn(self.supervisor.watch("count of the backlog", counting));
        if self.runs_cron {
            let scheduler = once_ready(cx.app().clone(), scheduler::run(replica.clone()));
            tasks.others.spawn(self.supervisor.watch("scheduler", scheduler));
        }
        if self.slot_count > 0 {
            self.start_running_jobs(cx.app(), &mut tasks);
        }
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        if let Some(drain_deadline) = cx.deadline() {
            let drain_time = drain_deadline.duration_since(Instant::now());
            let kept_back = *self.kept_back.get_or_init(|| MAX_HAND_BACK_TIME.min(drain_time / 4));
            let hand_back_at = &self.replica.runner.surroundings.hand_back_at;
            hand_back_at.get_or_init(|| drain_deadline - kept_back);
        }
        Ok(())
    }

    async fn drain(&self, cx: &Context) -> Result {
        let mut tasks = mem::take(&mut *self.tasks.lock());
        let (Some(&kept_back), false) = (self.kept_back.get(), tasks.slots.is_empty()) else {
            return self.supervisor.verdict();
        };
        let handed_back = tokio::select! {
            biased;
            () = self.settled(&mut tasks.claimer) => Ok(()),
            () = cx.deadline_is_within(kept_back) => {
                self.hand_back_running_jobs(cx, &mut tasks, kept_back).await
            }
        };
        if handed_back.is_ok() && !self.replica.health.is_failing() {
            self.sign_off(cx, tasks, kept_back).await;
        }
        self.supervisor.verdict().and(handed_back)
    }

    async fn close(&self, _: &Context) -> Result {
        *self.tasks.lock() = Tasks::default();
        Ok(())
    }

    async fn check(&self) -> Result {
        self.supervisor.verdict()?;
        self.replica.health.verdict()?;
        self.replica.board.verdict()
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.replica.board.in_flight()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let running = self.in_flight().len() as f64;
        let mut gauges = self.backlog.gauges();
        gauges.push(Gauge::new("jobs_running", "Jobs that this replica is running.", running));
        gauges
    }
}
