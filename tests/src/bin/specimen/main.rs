//! An ordinary igo app for black-box tests, with no shutdown logic of its own.
//!
//! To *mark* is to append a line to the file that `SPECIMEN_MARKS` names. `DATABASE_URL` and
//! `REDIS_URL` each open a pool, which the hook then uses. `specimen script [error|panic|hang]` runs
//! as a script.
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
mod routes;

use std::{env, fs::OpenOptions, future::pending, io::Write, process::ExitCode, time::Duration};

use igo_cache::Cache;
use igo_core::{
    App, Context, Handle, Layer, Plugin, Result, Tracker, Work, anyhow::bail, async_trait,
};
use igo_db::Db;
use igo_http::Http;
use igo_jobs::Jobs;
use tokio::signal::unix::{SignalKind, signal};
use tokio::{sync::mpsc, time::sleep};
use tracing_subscriber::{Layer as _, filter::LevelFilter};

#[derive(Clone)]
struct Specimen {
    app: Handle,
    jobs: Tracker,
    queue: mpsc::UnboundedSender<Work>,
    db: Option<Db>,
    cache: Option<Cache>,
    job_queue: Option<Jobs>,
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
        misbehave(Some("block".into())).await?;
    }
    let db = if is_set("DATABASE_URL") { Some(Db::open(app, "main").await?) } else { None };
    let cache = if is_set("REDIS_URL") { Some(Cache::open(app, "main").await?) } else { None };
    let job_queue = jobs::open(app, db.as_ref()).await?;

    let (queue, mut items) = mpsc::unbounded_channel();
    app.consumer("dequeuer", async move |stop| {
        while let Some(_work) = stop.or(items.recv()).await.flatten() {
            sleep(Duration::from_millis(100)).await;
            mark("dequeued")?;
        }
        Ok(())
    });
    if let Some(fuse) = millis("SPECIMEN_CRASH_MS") {
        app.worker("crasher", async move |stop| match stop.or(sleep(fuse)).await {
            Some(()) => panic!("specimen crash"),
            None => Ok(()),
        });
    }
    if let Some(fuse) = millis("SPECIMEN_FAIL_MS") {
        app.worker("failer", async move |stop| match stop.or(sleep(fuse)).await {
            Some(()) => bail!("specimen failure"),
            None => Ok(()),
        });
    }

    let specimen =
        Specimen { app: app.handle(), jobs: app.tracker("jobs"), queue, db, cache, job_queue };
    if is_set("SPECIMEN_QUERY_AFTER_CLOSE") {
        app.add(QueryAfterClose(specimen.clone()));
    }
    let routes = routes::routes(app.tracker("guarded")).with_state(specimen.clone());
    let routes = routes.merge(grpc::routes(app));
    let in_file = || std::fs::read_to_string(env::var_os("SPECIMEN_SERVER_FILE")?).ok();
    if let Some(name) = env::var("SPECIMEN_SERVER").ok().or_else(in_file) {
        Http::serve_named(app, &name, routes.clone())?;
    }
    Http::serve(app, routes)?;
    app.on_shutdown(specimen.clone(), on_shutdown);
    if is_set("SPECIMEN_LAYER") {
        app.add_log_layer(MarkTargets.with_filter(LevelFilter::WARN));
    }
    Ok(specimen)
}

async fn script(specimen: Specimen) -> Result {
    if env::args().nth(2).as_deref() == Some("handle") {
        let mut terminate = signal(SignalKind::terminate())?;
        println!("handling SIGTERM");
        terminate.recv().await;
    }
    println!("listening: {}", specimen.app.local_addr("http").is_some());
    specimen.queue.send(specimen.jobs.track("item")?)?;
    misbehave(env::args().nth(2)).await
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
        Some("block") => std::thread::sleep(Duration::from_secs(600)),
        _ => {}
    }
    Ok(())
}

struct MarkTargets;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for MarkTargets {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        mark(event.metadata().target()).expect("the marks file is writable");
    }
}

struct MarkClose;

#[async_trait]
impl Plugin for MarkClose {
    fn name(&self) -> &str {
        "mark_close"
    }

    async fn close(&self, _: &Context) -> Result {
        mark("closed")
    }
}

struct QueryAfterClose(Specimen);

#[async_trait]
impl Plugin for QueryAfterClose {
    fn name(&self) -> &str {
        "query_after_close"
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    async fn close(&self, _: &Context) -> Result {
        if let Some(db) = &self.0.db
            && let Err(error) = db.execute("select 1", &[]).await
        {
            mark(&error.to_string())?;
        }
        if let Some(cache) = &self.0.cache
            && let Err(error) = cache.get::<bool>("hook").await
        {
            mark(&error.to_string())?;
        }
        Ok(())
    }
}

fn mark(line: &str) -> Result {
    if let Some(path) = env::var_os("SPECIMEN_MARKS") {
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        file.write_all(format!("{line}\n").as_bytes())?;
    }
    Ok(())
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

fn millis(variable: &str) -> Option<Duration> {
    env::var(variable).ok()?.parse().ok().map(Duration::from_millis)
}
