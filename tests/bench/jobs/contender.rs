//! The two runners, each on a server of its own, so that the engine's has none of igo's indexes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, sleep},
    time::{Duration, Instant},
};

use graphile_worker::{LocalQueueConfig, TaskHandler, WorkerContext, WorkerOptions};
use igo_core::{App, Config, Handle, Result};
use igo_db::Db;
use igo_jobs::{Job, JobContext, Jobs};
use igo_tests::Postgres;
use serde::{Deserialize, Serialize};
use tokio::{runtime::Runtime, sync::broadcast};

static RAN: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contender {
    Igo,
    Engine,
}

/// A job that does nothing.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Empty {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    ballast: String,
}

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

/// A job that tells when it begins. Only igo knows it, and runs two at a time.
#[derive(Serialize, Deserialize)]
pub(super) struct Timed {
    #[serde(default)]
    pub(super) ends: bool,
}

pub(super) type Starts = broadcast::Sender<Instant>;

impl Job for Timed {
    const NAME: &str = "timed";
    type State = Starts;

    async fn run(self, starts: Starts, _: JobContext) -> Result {
        // Most measures do not listen.
        let _ = starts.send(Instant::now());
        if self.ends { Ok(()) } else { std::future::pending().await }
    }
}

pub(super) struct Rig {
    of_igo: Postgres,
    of_engine: Postgres,
    pub(super) runtime: Runtime,
    pub(super) starts: Starts,
}

pub(super) struct Replica {
    pub(super) app: Handle,
    pub(super) db: Db,
    pub(super) jobs: Jobs,
}

impl Rig {
    pub(super) fn start() -> Self {
        let rig = Self {
            of_igo: Postgres::start(),
            of_engine: Postgres::start(),
            runtime: Runtime::new().unwrap(),
            starts: broadcast::Sender::new(16),
        };
        for contender in [Contender::Igo, Contender::Engine] {
            rig.while_running(contender, || ());
            // Autovacuum comes once a minute, and would meet some samples and not others.
            rig.server(contender).sql(
                "alter table graphile_worker._private_jobs set (autovacuum_enabled = false);
                 insert into graphile_worker._private_tasks (identifier) values ('timed')
                 on conflict do nothing",
            );
        }
        rig
    }

    pub(super) fn server(&self, contender: Contender) -> &Postgres {
        match contender {
            Contender::Igo => &self.of_igo,
            Contender::Engine => &self.of_engine,
        }
    }

    /// With the default settings, but for `concurrency` and a shorter drain.
    pub(super) fn replica(&self, concurrency: u16) -> Replica {
        let config = Config::default()
            .set("db.main.url", self.of_igo.url())
            .set("jobs.concurrency", concurrency)
            .set("shutdown.timeout", "1s");
        let assemble = async |app: &mut App| {
            let db = Db::open(app, "main").await?;
            let jobs = Jobs::open(app, &db).await?;
            jobs.work(app, self.starts.clone()).job::<Empty>().job::<Timed>().limit(2).start()?;
            Ok((db, jobs))
        };
        let (app, (db, jobs)) = self.runtime.block_on(App::start(config, assemble)).unwrap();
        Replica { app, db, jobs }
    }

    pub(super) fn stop(&self, replica: Replica) {
        self.runtime.block_on(replica.app.shutdown());
    }

    /// The engine gets igo's concurrency and its largest batch, and gathers completions for 1 ms.
    pub(super) fn while_running<T>(&self, contender: Contender, measure: impl FnOnce() -> T) -> T {
        if contender == Contender::Igo {
            let replica = self.replica(10);
            let figure = measure();
            self.stop(replica);
            return figure;
        }
        let options = WorkerOptions::default()
            .database_url(&self.of_engine.url())
            .concurrency(10)
            .local_queue(LocalQueueConfig::default().with_size(266))
            .complete_job_batch_delay(Duration::from_millis(1))
            .listen_os_shutdown_signals(false)
            .define_job::<Empty>();
        let worker = Arc::new(self.runtime.block_on(options.init()).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| self.runtime.block_on(worker.run()).unwrap());
            let figure = measure();
            worker.request_shutdown();
            figure
        })
    }

    /// Empties the queue, runs `statements`, and leaves the server at rest with fresh statistics.
    pub(super) fn prepare(&self, contender: Contender, statements: &[String]) {
        let server = self.server(contender);
        server.sql(
            "truncate graphile_worker._private_jobs, graphile_worker._private_job_queues
             restart identity cascade",
        );
        for statement in statements {
            server.sql(statement);
        }
        server.sql("vacuum analyze");
        server.sql("checkpoint");
    }
}

/// A statement that inserts `count` jobs. `queue` is the id of their serial queue, and may use the
/// counter `i`.
pub(super) fn insert(count: usize, name: &str, queue: &str) -> String {
    format!(
        "insert into graphile_worker._private_jobs (task_id, job_queue_id)
         select id, {queue} from graphile_worker._private_tasks, generate_series(1, {count}) as i
         where identifier = '{name}'"
    )
}

/// Empty jobs per second, until about `count` have run or `window` is over.
pub(super) fn rate(count: usize, window: Duration) -> f64 {
    let began = Instant::now();
    let before = RAN.load(Relaxed);
    let ran = || RAN.load(Relaxed) - before;
    // Some have run before this was called.
    while ran() < count - count / 50 && began.elapsed() < window {
        sleep(Duration::from_millis(5));
    }
    ran() as f64 / began.elapsed().as_secs_f64()
}
