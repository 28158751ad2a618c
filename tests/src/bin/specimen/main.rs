//! An ordinary igo app for black-box tests, with no shutdown logic of its own.
//!
//! To *mark* is to append a line to the file that `SPECIMEN_MARKS` names. `DATABASE_URL` and
//! `REDIS_URL` each open a pool, which the hook then uses. `specimen script [error|panic|hang]` runs
//! as a script, and `specimen script handle` as one that waits for SIGTERM with a handler of its own.
//! `specimen script sql STATEMENT…` runs those statements.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SPECIMEN_HOOK` = `error`, `panic`, `hang`, `block` | what the hook does after marking |
//! | `SPECIMEN_MARK_CLOSE` | a plugin, added first, marks `closed` |
//! | `SPECIMEN_START_MS` | assembly sleeps this long after adding that plugin |
//! | `SPECIMEN_START_BLOCKS` | assembly then blocks the main thread |
//! | `SPECIMEN_CRASH_MS` | a worker panics after this long |
//! | `SPECIMEN_FAIL_MS` | a worker returns an error after this long |
//! | `SPECIMEN_LOGGER` | a logger of the `log` crate is installed before the app runs |
//! | `SPECIMEN_BLOCKS` = `in_flight`, `subscriber` | a plugin's `in_flight`, or the app's own subscriber, blocks in a shutdown |
//! | `SPECIMEN_LAYER` | a `tracing` layer, added last, marks the target of each warning and error |
//! | `SPECIMEN_SERVER` | the same routes are also served by a server of this name |
//! | `SPECIMEN_SERVER_FILE` | the same with the name in this file, if it exists; a reload reads it anew |
//! | `SPECIMEN_JOBS` | durable jobs are opened on the database |
//! | `SPECIMEN_CRON` | on this schedule, a job marks `cron` and its time |
//! | `SPECIMEN_QUERY_AFTER_CLOSE` | a plugin in the last layer uses both pools, and marks each error |

mod blocking;
mod grpc;
mod jobs;
mod marks;
mod routes;

use std::{env, fs, future::pending, process::ExitCode, time::Duration};

use igo_cache::Cache;
use igo_core::{App, Handle, Result, Tracker, Work, anyhow::bail};
use igo_db::Db;
use igo_http::Http;
use igo_jobs::Jobs;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::sleep,
};
use tracing_subscriber::{Layer as _, filter::LevelFilter};

use crate::marks::{MarkClose, MarkTargets, QueryAfterClose, mark};

#[derive(Clone)]
struct Specimen {
    app: Handle,
    tasks: Tracker,
    queue: mpsc::UnboundedSender<Work>,
    db: Option<Db>,
    cache: Option<Cache>,
    jobs: Option<Jobs>,
}

impl Specimen {
    /// Hands an item to the consumer, which marks `dequeued`.
    fn enqueue_item(&self) -> Result {
        let item = self.tasks.track("item")?;
        Ok(self.queue.send(item)?)
    }
}

fn main() -> ExitCode {
    if is_set("SPECIMEN_LOGGER") {
        log::set_logger(log::logger()).expect("no logger is installed yet");
    }
    blocking::install_subscriber();
    match env::args().nth(1).as_deref() {
        Some("script") => App::exec(assemble, script),
        _ => App::run(assemble),
    }
}

async fn assemble(app: &mut App) -> Result<Specimen> {
    app.on_crash(async |_| mark("crash"));
    if is_set("SPECIMEN_MARK_CLOSE") {
        app.add(MarkClose);
    }
    blocking::add_plugin(app);
    if let Some(pause) = millis("SPECIMEN_START_MS") {
        tracing::info!("assembly is pausing");
        sleep(pause).await;
    }
    if is_set("SPECIMEN_START_BLOCKS") {
        tracing::info!("assembly is blocking");
        blocking::block();
    }
    let db = if is_set("DATABASE_URL") { Some(Db::open(app, "main").await?) } else { None };
    let cache = if is_set("REDIS_URL") { Some(Cache::open(app, "main").await?) } else { None };
    let jobs = jobs::open(app, db.as_ref()).await?;
    let queue = add_consumer(app);
    add_failing_workers(app);

    let tasks = app.tracker("jobs");
    let specimen = Specimen { app: app.handle(), tasks, queue, db, cache, jobs };
    if is_set("SPECIMEN_QUERY_AFTER_CLOSE") {
        app.add(QueryAfterClose { db: specimen.db.clone(), cache: specimen.cache.clone() });
    }
    serve(app, specimen.clone())?;
    app.on_shutdown(specimen.clone(), on_shutdown);
    if is_set("SPECIMEN_LAYER") {
        app.add_log_layer(MarkTargets.with_filter(LevelFilter::WARN));
    }
    Ok(specimen)
}

fn add_consumer(app: &mut App) -> mpsc::UnboundedSender<Work> {
    let (queue, mut items) = mpsc::unbounded_channel();
    app.consumer("dequeuer", async move |stop| {
        while let Some(_work) = stop.or(items.recv()).await.flatten() {
            sleep(Duration::from_millis(100)).await;
            mark("dequeued")?;
        }
        Ok(())
    });
    queue
}

fn add_failing_workers(app: &mut App) {
    if let Some(delay) = millis("SPECIMEN_CRASH_MS") {
        app.worker("crasher", async move |stop| match stop.or(sleep(delay)).await {
            Some(()) => panic!("specimen crash"),
            None => Ok(()),
        });
    }
    if let Some(delay) = millis("SPECIMEN_FAIL_MS") {
        app.worker("failer", async move |stop| match stop.or(sleep(delay)).await {
            Some(()) => bail!("specimen failure"),
            None => Ok(()),
        });
    }
}

fn serve(app: &mut App, specimen: Specimen) -> Result {
    let routes = routes::routes(app.tracker("guarded")).with_state(specimen);
    let routes = routes.merge(grpc::routes(app));
    if let Some(name) = name_of_second_server() {
        Http::serve_named(app, &name, routes.clone())?;
    }
    Http::serve(app, routes)
}

fn name_of_second_server() -> Option<String> {
    if let Ok(name) = env::var("SPECIMEN_SERVER") {
        return Some(name);
    }
    let file = env::var_os("SPECIMEN_SERVER_FILE")?;
    fs::read_to_string(file).ok()
}

async fn script(specimen: Specimen) -> Result {
    let how = env::args().nth(2);
    if let (Some("sql"), Some(db)) = (how.as_deref(), &specimen.db) {
        for statement in env::args().skip(3) {
            db.execute(&statement, &[]).await?;
        }
    }
    if how.as_deref() == Some("handle") {
        let mut terminate = signal(SignalKind::terminate())?;
        println!("handling SIGTERM");
        terminate.recv().await;
    }
    println!("listening: {}", specimen.app.local_addr("http").is_some());
    specimen.enqueue_item()?;
    misbehave(how).await
}

async fn on_shutdown(specimen: Specimen) -> Result {
    mark("hook")?;
    if let Some(db) = specimen.db {
        db.execute("select 1", &[]).await?;
        mark("hook used db")?;
    }
    if let Some(cache) = specimen.cache {
        cache.set("hook", &true, Duration::from_secs(60)).await?;
        mark("hook used cache")?;
    }
    misbehave(env::var("SPECIMEN_HOOK").ok()).await
}

async fn misbehave(how: Option<String>) -> Result {
    match how.as_deref() {
        Some("error") => bail!("specimen error"),
        Some("panic") => panic!("specimen panic"),
        Some("hang") => pending().await,
        Some("block") => blocking::block(),
        _ => {}
    }
    Ok(())
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

fn millis(variable: &str) -> Option<Duration> {
    let millis = env::var(variable).ok()?.parse().ok()?;
    Some(Duration::from_millis(millis))
}
