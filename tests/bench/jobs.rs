//! Durable jobs, beside Graphile Worker's own runner on its stock driver.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread::sleep,
    time::{Duration, Instant},
};

use graphile_worker::{LocalQueueConfig, TaskHandler, WorkerContext, WorkerOptions};
use igo_core::{App, Config, Event, Handle, Result};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs};
use igo_tests::Postgres;
use serde::{Deserialize, Serialize};
use tokio::{runtime::Runtime, sync::mpsc};

use crate::{
    server::number_after,
    table::{heading, medians, milliseconds, row},
};

const SMALL: usize = 100_000;
const LARGE: usize = 10 * SMALL;

static RAN: AtomicUsize = AtomicUsize::new(0);

/// Gets the time at which each `Timed` job begins.
type Starts = mpsc::UnboundedSender<Instant>;
type Started = mpsc::UnboundedReceiver<Instant>;

#[derive(Serialize, Deserialize)]
struct Empty {}

impl Job for Empty {
    const NAME: &str = "empty";
    type State = Starts;

    async fn run(self, _: Starts, _: JobContext) -> Result {
        RAN.fetch_add(1, Relaxed);
        Ok(())
    }
}

impl TaskHandler for Empty {
    const IDENTIFIER: &str = "empty";

    async fn run(self, _: WorkerContext) -> impl graphile_worker::IntoTaskHandlerResult {
        RAN.fetch_add(1, Relaxed);
    }
}

#[derive(Serialize, Deserialize)]
struct Timed {
    is_endless: bool,
}

impl Job for Timed {
    const NAME: &str = "timed";
    type State = Starts;

    async fn run(self, starts: Starts, _: JobContext) -> Result {
        starts.send(Instant::now())?;
        if self.is_endless { std::future::pending().await } else { Ok(()) }
    }
}

struct Bench {
    postgres: Postgres,
    runtime: Runtime,
    starts: Starts,
}

pub(crate) fn measure() {
    let (starts, mut started) = mpsc::unbounded_channel();
    let bench = Bench { postgres: Postgres::start(), runtime: Runtime::new().unwrap(), starts };
    let (app, (db, jobs)) = bench.replica();
    let latency = bench.commit_to_start(&db, &jobs, &mut started);
    bench.runtime.block_on(jobs.enqueue(&db, Timed { is_endless: true })).unwrap();
    started.blocking_recv();
    let slowest = bench.slowest_hand_back(app, &mut started);

    // igo goes first, so that the memory is not what its peer has left behind.
    let [small, large] = [SMALL, LARGE].map(|size| {
        bench.igo(size);
        peak_megabytes()
    });
    let subjects: [fn(&Bench) -> f64; 3] =
        [|bench| bench.igo(SMALL), |bench| bench.graphile(SMALL), |bench| bench.igo(LARGE)];
    let [rates] = medians(5, &subjects, |subject| [subject(&bench)]);
    heading(&["igo", "graphile_worker"]);
    row("Empty jobs per second, from a backlog of 100,000", 0, &rates[..2]);
    heading(&["1,000,000", "100,000"]);
    row("igo's empty jobs per second, by backlog", 0, &[rates[2], rates[0]]);
    row("Peak resident memory, MB", 1, &[large, small]);
    println!("\n| | ms |\n|---|--:|");
    println!("| From commit to start, when idle | {latency:.1} |");
    println!("| From hand-back to start on another replica, the slowest of 9 | {slowest:.1} |");
}

impl Bench {
    /// With the default settings, but for a shorter drain.
    fn replica(&self) -> (Handle, (Db, Jobs)) {
        let config = Config::default().set("db.main.url", self.postgres.url());
        let assemble = async |app: &mut App| {
            let db = Db::open(app, "main").await?;
            let jobs = Jobs::open(app, &db).await?;
            jobs.work(app, self.starts.clone()).job::<Empty>().job::<Timed>().start()?;
            Ok((db, jobs))
        };
        self.runtime.block_on(App::start(config.set("shutdown.timeout", "1s"), assemble)).unwrap()
    }

    /// The median time from a commit to the start of its job, in milliseconds.
    fn commit_to_start(&self, db: &Db, jobs: &Jobs, started: &mut Started) -> f64 {
        let [[median]] = medians(201, &[()], |()| {
            sleep(Duration::from_millis(20));
            self.runtime.block_on(async {
                let mut tx = db.transaction().await.unwrap();
                jobs.enqueue(&mut tx, Timed { is_endless: false }).await.unwrap();
                let committing = Instant::now();
                tx.commit().await.unwrap();
                [milliseconds(started.recv().await.unwrap() - committing)]
            })
        });
        median
    }

    /// Passes the endless job that `running` has from replica to replica, and gives the longest
    /// time from a hand-back to the next start, in milliseconds.
    fn slowest_hand_back(&self, mut running: Handle, started: &mut Started) -> f64 {
        let mut slowest = Duration::ZERO;
        for _ in 0..9 {
            let (next, _) = self.replica();
            let began = Instant::now();
            let report = self.runtime.block_on(running.shutdown());
            let mut events = report.events.iter();
            let (after, _) =
                events.find(|(_, event)| matches!(event, Event::HandedBack { .. })).unwrap();
            let handed_back = began + *after;
            slowest = slowest.max(started.blocking_recv().unwrap() - handed_back);
            running = next;
        }
        self.runtime.block_on(running.shutdown());
        milliseconds(slowest)
    }

    fn igo(&self, size: usize) -> f64 {
        self.fill(size);
        let (app, _) = self.replica();
        let rate = rate_until(size);
        assert!(self.runtime.block_on(app.shutdown()).is_clean());
        rate
    }

    /// With igo's concurrency and its largest batch, and completions gathered for 1 ms.
    fn graphile(&self, size: usize) -> f64 {
        self.fill(size);
        let options = WorkerOptions::default()
            .database_url(&self.postgres.url())
            .concurrency(10)
            .local_queue(LocalQueueConfig::default().with_size(266))
            .complete_job_batch_delay(Duration::from_millis(1))
            .listen_os_shutdown_signals(false)
            .define_job::<Empty>();
        let worker = self.runtime.block_on(options.init()).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| self.runtime.block_on(worker.run()).unwrap());
            let rate = rate_until(size);
            worker.request_shutdown();
            rate
        })
    }

    fn fill(&self, size: usize) {
        for sql in [
            "truncate graphile_worker._private_jobs cascade",
            &format!(
                "insert into graphile_worker._private_jobs (task_id)
                 select id from graphile_worker._private_tasks, generate_series(1, {size})
                 where identifier = 'empty'"
            ),
            "vacuum analyze graphile_worker._private_jobs",
            "checkpoint",
        ] {
            self.postgres.sql(sql);
        }
        RAN.store(0, Relaxed);
    }
}

fn rate_until(size: usize) -> f64 {
    let began = Instant::now();
    let before = RAN.load(Relaxed);
    while RAN.load(Relaxed) < size {
        assert!(began.elapsed() < Duration::from_secs(600), "the backlog does not move");
        sleep(Duration::from_millis(10));
    }
    (size - before) as f64 / began.elapsed().as_secs_f64()
}

fn peak_megabytes() -> f64 {
    number_after(&fs::read_to_string("/proc/self/status").unwrap(), "VmHWM:") / 1e3
}
