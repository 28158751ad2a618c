//! The plugin that starts and drains the job queue.

use std::{sync::Arc, time::Duration};

use igo_core::{
    Cause, Context, Gauge, Handle, InFlight, Plugin, Result, Stage, anyhow::ensure, async_trait,
};
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    backlog::Backlog, board::Board, cron::CronLines, dispatcher::Dispatcher, recovery,
    runner::Runner, settings::Settings, store::Store, vacuum,
};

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
        }
    }

    fn start_working(&self, cx: &Context, tasks: &mut Tasks) {
        let (store, recover_after) = (&self.store, self.settings.recover_after);
        for slot in 0..self.settings.concurrency.into() {
            let (board, runner) = (self.board.clone(), self.runner.clone());
            tasks.slots.spawn(async move {
                while let Some(job) = board.begin(slot, || runner.stop.is_requested()).await {
                    board.end(slot, runner.run(&job).await);
                }
            });
        }
        let dispatcher =
            Dispatcher::new(store.clone(), self.board.clone(), self.runner.clone(), recover_after);
        tasks.dispatcher.spawn(once_ready(cx.app().clone(), dispatcher.run()));
        tasks.upkeep.spawn(recovery::run(store.clone(), recover_after));
        tasks.upkeep.spawn(vacuum::run(store.clone()));
        let cron = self.cron.lock().take().unwrap_or_default();
        let cron = cron.run(store.db.clone(), self.runner.stop.clone());
        tasks.upkeep.spawn(once_ready(cx.app().clone(), cron));
    }
}

/// Runs `work` once the app is ready. It skips `work` if start-up failed, since a release that
/// fails to start must neither run nor enqueue jobs.
async fn once_ready(app: Handle, work: impl Future<Output = ()>) {
    app.reached(Stage::Ready).await;
    if app.progress().is_none_or(|report| report.cause != Cause::StartFailed) {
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
        self.store.log_outage(self.store.look_up(self.runner.names()).await);
        let mut tasks = self.tasks.lock();
        tasks.upkeep.spawn(self.backlog.clone().keep_updated(self.store.db.clone()));
        if self.settings.concurrency > 0 {
            self.start_working(cx, &mut tasks);
        }
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        if let Some(drain_deadline) = cx.deadline() {
            let kept_back =
                MAX_HAND_BACK_TIME.min(drain_deadline.duration_since(Instant::now()) / 4);
            self.runner.hand_back_at.get_or_init(|| drain_deadline - kept_back);
        }
        Ok(())
    }

    async fn drain(&self, cx: &Context) -> Result {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        let (Some(&hand_back_at), Some(drain_deadline)) =
            (self.runner.hand_back_at.get(), cx.deadline())
        else {
            return Ok(());
        };
        if timeout_at(hand_back_at, tasks.dispatcher.join_next()).await.is_ok() {
            return Ok(());
        }
        let share = drain_deadline.duration_since(hand_back_at) / 5;
        // Abort the jobs before handing them back, so that they do not also run on another replica.
        // The wait is limited, because a job that blocks its thread cannot be aborted.
        let _one_blocks = timeout(share, tasks.slots.shutdown()).await;
        self.board.interrupt().into_iter().for_each(|job| cx.hand_back(job));
        let _counted_below = timeout_at(drain_deadline - share, tasks.dispatcher.join_next()).await;
        let held = self.board.held();
        ensure!(
            held == 0,
            "could not store the outcome of {held} job(s), which will run again after \
             jobs.recover_after"
        );
        Ok(())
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
