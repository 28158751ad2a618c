//! One replica's part in working the queue: the plugin, and the tasks that it starts and drains.
//!
//! The [`dispatcher`] claims jobs and puts them on the [`board`], from which the slots take them.
//! [`recovery`], [`vacuum`] and [`backlog`] look after the queue as a whole.

mod backlog;
mod board;
mod dispatcher;
mod recovery;
mod vacuum;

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
    task::JoinSet,
    time::{Instant, timeout},
};

use self::{backlog::Backlog, board::Board, dispatcher::Dispatcher};
use crate::{cron::CronLines, runner::Runner, settings::Settings, store::Store};

/// The maximum time that is set aside before the drain deadline to hand back the jobs that are
/// still running.
const MAX_HAND_BACK_TIME: Duration = Duration::from_secs(1);

pub(crate) struct JobQueue {
    settings: Settings,
    store: Arc<Store>,
    runner: Arc<Runner>,
    board: Arc<Board>,
    backlog: Arc<Backlog>,
    /// `start` takes the cron lines out, to run them.
    cron: Mutex<Option<CronLines>>,
    tasks: Mutex<Tasks>,
    /// How long before the drain deadline jobs are handed back. It is set when the drain begins.
    kept_back: OnceLock<Duration>,
}

/// Dropping these aborts them.
#[derive(Default)]
struct Tasks {
    slots: JoinSet<()>,
    dispatcher: JoinSet<()>,
    /// The heartbeat, cron, the vacuum and the count of the backlog.
    upkeep: JoinSet<()>,
}

impl JobQueue {
    pub(crate) fn new(
        settings: Settings,
        store: Store,
        runner: Arc<Runner>,
        cron: CronLines,
    ) -> Self {
        Self {
            settings,
            store: Arc::new(store),
            runner,
            board: Arc::new(Board::new(settings.concurrency.into())),
            backlog: Arc::default(),
            cron: Mutex::new(Some(cron)),
            tasks: Mutex::default(),
            kept_back: OnceLock::new(),
        }
    }

    fn start_working(&self, app: &Handle, tasks: &mut Tasks) {
        let recover_after = self.settings.recover_after;
        for slot in 0..usize::from(self.settings.concurrency) {
            tasks.slots.spawn(run_slot(slot, self.board.clone(), self.runner.clone()));
        }
        let dispatcher = Dispatcher::new(
            self.store.clone(),
            self.board.clone(),
            self.runner.clone(),
            recover_after,
        );
        tasks.dispatcher.spawn(once_ready(app.clone(), dispatcher.run()));

        tasks.upkeep.spawn(recovery::run(self.store.clone(), recover_after));
        tasks.upkeep.spawn(vacuum::run(self.store.clone()));
        let cron = self.cron.lock().take().unwrap_or_default();
        let scheduler = cron.run(self.store.db.clone(), self.runner.stop.clone());
        tasks.upkeep.spawn(once_ready(app.clone(), scheduler));
    }

    /// Aborts the jobs that are still running, and returns them to the queue. It ends before the
    /// drain deadline, so that it can say whether that succeeded.
    async fn hand_back_running_jobs(
        &self,
        cx: &Context,
        mut tasks: Tasks,
        kept_back: Duration,
    ) -> Result {
        let margin = kept_back / 5;
        // Abort the jobs before handing them back, so that they do not also run on another replica.
        // The wait is limited, because a job that blocks its thread cannot be aborted.
        let _ = timeout(margin, tasks.slots.shutdown()).await;
        for job in self.board.interrupt() {
            cx.hand_back(job);
        }
        tokio::select! {
            biased;
            _ = tasks.dispatcher.join_next() => {}
            () = cx.deadline_is_within(margin) => {}
        }
        let held = self.board.held_count();
        ensure!(
            held == 0,
            "could not store the outcome of {held} job(s), which will run again after \
             jobs.recover_after"
        );
        Ok(())
    }
}

/// Runs one job from the board after another, until the drain.
async fn run_slot(slot: usize, board: Arc<Board>, runner: Arc<Runner>) {
    while let Some(job) = board.begin(slot, || runner.stop.is_requested()).await {
        let outcome = runner.run(&job).await;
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
        // Register each kind of job now. Otherwise the first transaction to enqueue a kind would
        // register it, and all others would wait for that transaction to end.
        let registered = self.store.register_kinds(self.runner.names()).await;
        self.store.log_outage(registered);

        let mut tasks = self.tasks.lock();
        tasks.upkeep.spawn(self.backlog.clone().keep_updated(self.store.db.clone()));
        if self.settings.concurrency > 0 {
            self.start_working(cx.app(), &mut tasks);
        }
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        if let Some(drain_deadline) = cx.deadline() {
            let drain_time = drain_deadline.duration_since(Instant::now());
            let kept_back = *self.kept_back.get_or_init(|| MAX_HAND_BACK_TIME.min(drain_time / 4));
            self.runner.hand_back_at.get_or_init(|| drain_deadline - kept_back);
        }
        Ok(())
    }

    async fn drain(&self, cx: &Context) -> Result {
        let mut tasks = mem::take(&mut *self.tasks.lock());
        let Some(&kept_back) = self.kept_back.get() else {
            return Ok(());
        };
        tokio::select! {
            biased;
            _ = tasks.dispatcher.join_next() => return Ok(()),
            () = cx.deadline_is_within(kept_back) => {}
        }
        self.hand_back_running_jobs(cx, tasks, kept_back).await
    }

    async fn close(&self, _: &Context) -> Result {
        *self.tasks.lock() = Tasks::default();
        Ok(())
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.board.in_flight()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let running = self.board.in_flight().len() as f64;
        let mut gauges = self.backlog.gauges();
        gauges.push(Gauge::new("jobs_running", "Jobs that this replica is running.", running));
        gauges
    }
}
