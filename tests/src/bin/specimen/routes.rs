//! The specimen's routes.

use std::{convert::Infallible, process::Command, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::{any, get, post},
};
use futures_util::stream;
use igo_core::{Result, Tracker, anyhow::Context};
use igo_http::{
    DrainGuard, WebSocketUpgrade,
    metrics::{counter, describe_counter, describe_histogram, histogram},
};
use serde::Deserialize;
use tokio::time::sleep;

use crate::{Specimen, jobs, mark};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ask {
    ms: u64,
    bytes: usize,
    id: i64,
}

impl Ask {
    fn pause(&self) -> Duration {
        Duration::from_millis(self.ms)
    }
}

pub(crate) fn routes(guarded: Tracker) -> Router<Specimen> {
    Router::new()
        .route("/hello", get(async || "hello"))
        .route("/slow", any(slow))
        .route(
            "/count",
            post(async |body: Bytes| body.len().to_string()).layer(DefaultBodyLimit::disable()),
        )
        .route("/big", get(async |Query(ask): Query<Ask>| vec![b'x'; ask.bytes]))
        .route("/events", get(events))
        .route("/block", get(block))
        .route("/blocking", get(blocking))
        .route("/later", post(later))
        .route("/enqueue", post(enqueue))
        .route(
            "/stop",
            post(async |State(specimen): State<Specimen>| {
                specimen.app.request_shutdown("POST /stop")
            }),
        )
        .route("/guarded", get(async || answer(mark("guarded"))).layer(DrainGuard::new(guarded)))
        .route("/ws", get(echo))
        .route("/panic", get(async || -> Response { panic!("specimen handler panic") }))
        .route("/pid", get(async || std::process::id().to_string()))
        .route("/subprocess", get(subprocess))
        .route("/child", get(variables_of_a_child))
        .route("/items/{name}", get(item))
        .route("/chain", post(chain))
        .route("/db/insert", post(insert))
        .route("/cache/set", post(store))
        .route("/jobs", post(durable_job))
}

fn answer(outcome: Result) -> Response {
    match outcome {
        Ok(()) => "done".into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response(),
    }
}

async fn slow(Query(ask): Query<Ask>) -> Response {
    describe_counter!("specimen_slow_total", "Slow requests begun.");
    counter!("specimen_slow_total").increment(1);
    sleep(ask.pause()).await;
    answer(mark("slow"))
}

/// Logs, records and starts a job that logs, as an ordinary handler might.
async fn item(State(specimen): State<Specimen>, Path(name): Path<String>) -> Response {
    tracing::warn!("looking up an item");
    describe_counter!("specimen_items_total", "Items looked up.");
    counter!("specimen_items_total", "job" => name).increment(1);
    describe_histogram!("specimen_item_bytes", "Sizes of items.");
    histogram!("specimen_item_bytes").record(3);
    let job = async {
        tracing::warn!("counting the lookup");
        Ok(())
    };
    answer(specimen.jobs.spawn("count", job).map_err(Into::into))
}

/// Starts a job that starts its successor, `id` times over, inside a span of the app's own.
async fn chain(State(specimen): State<Specimen>, Query(ask): Query<Ask>) -> Response {
    fn link(jobs: Tracker, left: i64) -> Result {
        let job = {
            let jobs = jobs.clone();
            async move {
                if left == 0 {
                    tracing::warn!("the chain has ended");
                    return Ok(());
                }
                link(jobs, left - 1)
            }
        };
        Ok(jobs.spawn("link", job)?)
    }
    answer(tracing::info_span!("import", file = "a.csv").in_scope(|| link(specimen.jobs, ask.id)))
}

async fn events() -> impl IntoResponse {
    Sse::new(stream::unfold(0, async |number| {
        sleep(Duration::from_millis(100)).await;
        Some((Ok::<_, Infallible>(Event::default().data(format!("{number}"))), number + 1))
    }))
}

async fn block(Query(ask): Query<Ask>) {
    tracing::info!("the handler is blocking");
    std::thread::sleep(ask.pause());
}

async fn variables_of_a_child() -> Vec<u8> {
    Command::new("/usr/bin/env").output().expect("env is installed").stdout
}

/// Answers `done` only if no signal ends its child.
async fn subprocess(Query(ask): Query<Ask>) -> Response {
    let seconds = ask.pause().as_secs_f64().to_string();
    let status =
        tokio::task::spawn_blocking(move || Command::new("/bin/sleep").arg(seconds).status());
    if matches!(status.await, Ok(Ok(status)) if status.success()) { "done" } else { "cut" }
        .into_response()
}

async fn blocking(Query(ask): Query<Ask>) {
    tokio::task::spawn_blocking(move || std::thread::sleep(ask.pause()));
}

async fn later(State(specimen): State<Specimen>, Query(ask): Query<Ask>) -> Response {
    sleep(ask.pause()).await;
    let job = async move {
        sleep(ask.pause()).await;
        mark("later")
    };
    answer(specimen.jobs.spawn("later", job).map_err(Into::into))
}

async fn enqueue(State(specimen): State<Specimen>, Query(ask): Query<Ask>) -> Response {
    sleep(ask.pause()).await;
    let queue = || Ok(specimen.queue.send(specimen.jobs.track("item")?)?);
    answer(queue())
}

async fn echo(upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async |mut socket| {
        while let Some(Ok(message)) = socket.recv().await {
            if socket.send(message).await.is_err() {
                break;
            }
        }
        mark("ws closed").expect("the marks file is writable");
    })
}

async fn store(State(specimen): State<Specimen>, Query(ask): Query<Ask>) -> Response {
    let store = async {
        let cache = specimen.cache.context("no REDIS_URL")?;
        Ok(cache.set(&ask.id.to_string(), &ask.id, Duration::from_secs(3600)).await?)
    };
    answer(store.await)
}

async fn insert(State(specimen): State<Specimen>, Query(ask): Query<Ask>) -> Response {
    let insert = async {
        let sql = "insert into rows select $1::bigint from pg_sleep($2::bigint / 1000.0)";
        specimen.db.context("no DATABASE_URL")?.execute(sql, &[&ask.id, &(ask.ms as i64)]).await?;
        Ok(())
    };
    answer(insert.await)
}

async fn durable_job(State(specimen): State<Specimen>, Query(work): Query<jobs::Work>) -> Response {
    let enqueue = async {
        let (queue, db) = specimen.job_queue.zip(specimen.db).context("no SPECIMEN_JOBS")?;
        jobs::enqueue(&queue, &db, work).await
    };
    answer(enqueue.await)
}
