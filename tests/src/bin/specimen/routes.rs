//! The specimen's routes.

use std::{convert::Infallible, process::Command, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{HeaderMap, StatusCode},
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
use tokio::{task::spawn_blocking, time::sleep};

use crate::{Specimen, jobs, marks::mark};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    ms: u64,
    bytes: usize,
    id: i64,
}

impl Parameters {
    fn pause(&self) -> Duration {
        Duration::from_millis(self.ms)
    }
}

pub(crate) fn routes(guarded: Tracker) -> Router<Specimen> {
    Router::new()
        .route("/hello", get(async || "hello"))
        .route("/slow", any(slow))
        .route("/count", post(count).layer(DefaultBodyLimit::disable()))
        .route("/big", get(async |Query(query): Query<Parameters>| vec![b'x'; query.bytes]))
        .route("/events", get(events))
        .route("/block", get(block))
        .route("/blocking", get(blocking))
        .route("/later", post(later))
        .route("/enqueue", post(enqueue))
        .route("/stop", post(stop))
        .route("/guarded", get(async || answer(mark("guarded"))).layer(DrainGuard::new(guarded)))
        .route("/ws", get(echo))
        .route("/panic", get(async || -> Response { panic!("specimen handler panic") }))
        .route("/pid", get(async || std::process::id().to_string()))
        .route("/subprocess", get(subprocess))
        .route("/child", get(variables_of_a_child))
        .route("/items/{name}", get(item))
        .route("/outgoing", get(outgoing))
        .route("/chain", post(chain))
        .route("/db/insert", post(insert))
        .route("/cache/set", post(store))
        .route("/jobs", post(durable_job))
        .route("/jobs/count", post(counting_job))
}

fn answer(outcome: Result) -> Response {
    match outcome {
        Ok(()) => "done".into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response(),
    }
}

async fn count(body: Bytes) -> String {
    body.len().to_string()
}

async fn stop(State(specimen): State<Specimen>) {
    specimen.app.request_shutdown("POST /stop");
}

async fn slow(Query(query): Query<Parameters>) -> Response {
    describe_counter!("specimen_slow_total", "Slow requests begun.");
    counter!("specimen_slow_total").increment(1);
    sleep(query.pause()).await;
    answer(mark("slow"))
}

/// Logs, records and starts a task that logs, as an ordinary handler might.
async fn item(State(specimen): State<Specimen>, Path(name): Path<String>) -> Response {
    tracing::warn!("looking up an item");
    describe_counter!("specimen_items_total", "Items looked up.");
    counter!("specimen_items_total", "job" => name).increment(1);
    describe_histogram!("specimen_item_bytes", "Sizes of items.");
    histogram!("specimen_item_bytes").record(3);
    let task = async {
        tracing::warn!("counting the lookup");
        Ok(())
    };
    answer(specimen.tasks.spawn("count", task).map_err(Into::into))
}

/// Answers with the headers that a request to another service would get.
async fn outgoing() -> HeaderMap {
    let mut headers = HeaderMap::new();
    igo_http::propagate_trace(&mut headers);
    headers
}

/// Starts a task that starts its successor, `id` times over, inside a span of the app's own.
async fn chain(State(specimen): State<Specimen>, Query(query): Query<Parameters>) -> Response {
    let span = tracing::info_span!("import", file = "a.csv");
    answer(span.in_scope(|| spawn_link(&specimen.tasks, query.id)))
}

fn spawn_link(tasks: &Tracker, links_left: i64) -> Result {
    let same_tasks = tasks.clone();
    tasks.spawn("link", async move {
        if links_left == 0 {
            tracing::warn!("the chain has ended");
            return Ok(());
        }
        spawn_link(&same_tasks, links_left - 1)
    })?;
    Ok(())
}

async fn events() -> impl IntoResponse {
    Sse::new(stream::unfold(0, async |number| {
        sleep(Duration::from_millis(100)).await;
        let event = Event::default().data(format!("{number}"));
        Some((Ok::<_, Infallible>(event), number + 1))
    }))
}

async fn block(Query(query): Query<Parameters>) {
    tracing::info!("the handler is blocking");
    std::thread::sleep(query.pause());
}

async fn variables_of_a_child() -> Vec<u8> {
    Command::new("/usr/bin/env").output().expect("env is installed").stdout
}

/// Answers `done` only if no signal ends its child.
async fn subprocess(Query(query): Query<Parameters>) -> &'static str {
    let seconds = query.pause().as_secs_f64().to_string();
    let child = spawn_blocking(move || Command::new("/bin/sleep").arg(seconds).status());
    match child.await {
        Ok(Ok(status)) if status.success() => "done",
        _ => "cut",
    }
}

async fn blocking(Query(query): Query<Parameters>) {
    spawn_blocking(move || std::thread::sleep(query.pause()));
}

async fn later(State(specimen): State<Specimen>, Query(query): Query<Parameters>) -> Response {
    sleep(query.pause()).await;
    let task = async move {
        sleep(query.pause()).await;
        mark("later")
    };
    answer(specimen.tasks.spawn("later", task).map_err(Into::into))
}

async fn enqueue(State(specimen): State<Specimen>, Query(query): Query<Parameters>) -> Response {
    sleep(query.pause()).await;
    answer(specimen.enqueue_item())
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

async fn store(State(specimen): State<Specimen>, Query(query): Query<Parameters>) -> Response {
    let store = async {
        let cache = specimen.cache.context("no REDIS_URL")?;
        let key = query.id.to_string();
        let ttl = Duration::from_secs(3600);
        match query.bytes {
            0 => cache.set(&key, &query.id, ttl).await?,
            bytes => cache.set(&key, &"x".repeat(bytes), ttl).await?,
        }
        Ok(())
    };
    answer(store.await)
}

async fn insert(State(specimen): State<Specimen>, Query(query): Query<Parameters>) -> Response {
    let insert = async {
        let sql = "insert into rows select $1::bigint from pg_sleep($2::bigint / 1000.0)";
        let db = specimen.db.context("no DATABASE_URL")?;
        db.execute(sql, &[&query.id, &(query.ms as i64)]).await?;
        Ok(())
    };
    answer(insert.await)
}

async fn counting_job(
    State(specimen): State<Specimen>,
    Query(count): Query<jobs::Count>,
) -> Response {
    let enqueue = async {
        let queue = specimen.jobs.context("no SPECIMEN_JOBS")?;
        queue.enqueue(&specimen.db.context("no DATABASE_URL")?, count).await?;
        Ok(())
    };
    answer(enqueue.await)
}

async fn durable_job(State(specimen): State<Specimen>, Query(work): Query<jobs::Work>) -> Response {
    let enqueue = async {
        let queue = specimen.jobs.context("no SPECIMEN_JOBS")?;
        let db = specimen.db.context("no DATABASE_URL")?;
        jobs::enqueue(&queue, &db, work).await
    };
    answer(enqueue.await)
}
