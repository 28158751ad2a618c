//! The queue's part in the app's life.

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
    backlog::Backlog, board::Board, cron::Lines, dispatcher::Dispatcher, recovery, runner::Runner,
    settings::Settings, store::Store,
};

/// The most that is kept back from the drain, to hand back the jobs that are still running.
const HANDING_BACK: Duration = Duration::from_millis(500);

pub(crate) struct JobQueue {
    settings: Settings,
    store: Arc<Store>,
    runner: Arc<Runner>,
    board: Arc<Board>,
    backlog: Arc<Backlog>,
    /// Taken at the start.
    cron: Mutex<Option<Lines>>,
    tasks: Mutex<Tasks>,
}

/// Dropping these aborts them.
#[derive(Default)]
struct Tasks {
    slots: JoinSet<()>,
    dispatcher: JoinSet<()>,
    /// The heartbeat, cron and the count of the backlog.
    upkeep: JoinSet<()>,
}

impl JobQueue {
    pub(crate) fn new(settings: Settings, store: Store, runner: Arc<Runner>, cron: Lines) -> Self {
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
        let cron = self.cron.lock().take().unwrap_or_default();
        let cron = cron.run(store.db.clone(), self.runner.stop.clone());
        tasks.upkeep.spawn(once_ready(cx.app().clone(), cron));
    }
}

/// A release that fails to start must run no job, and enqueue none.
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
        // Or the first transaction to enqueue a kind would register it, and all others would wait.
        self.store.noting_outage(self.store.look_up(self.runner.names()).await);
        let mut tasks = self.tasks.lock();
        tasks.upkeep.spawn(self.backlog.clone().follow(self.store.db.clone()));
        if self.settings.concurrency > 0 {
            self.start_working(cx, &mut tasks);
        }
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        if let Some(cut) = cx.deadline() {
            let kept_back = HANDING_BACK.min(cut.duration_since(Instant::now()) / 4);
            self.runner.last_call.get_or_init(|| cut - kept_back);
        }
        Ok(())
    }

    async fn drain(&self, cx: &Context) -> Result {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        let (Some(&last_call), Some(cut)) = (self.runner.last_call.get(), cx.deadline()) else {
            return Ok(());
        };
        if timeout_at(last_call, tasks.dispatcher.join_next()).await.is_ok() {
            return Ok(());
        }
        let share = cut.duration_since(last_call) / 5;
        // The jobs are dropped before another replica can have them, unless one blocks its thread.
        let _one_blocks = timeout(share, tasks.slots.shutdown()).await;
        self.board.interrupt().into_iter().for_each(|job| cx.hand_back(job));
        let _counted_below = timeout_at(cut - share, tasks.dispatcher.join_next()).await;
        let held = self.board.held();
        ensure!(
            held == 0,
            "the database was not told what became of {held} job(s), which will run again after \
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
