//! The routes that the load and the probes ask for, on axum with its graceful shutdown.
//!
//! It has no database, so it only pretends to take an announcement.

use std::{io, time::Duration};

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{get, post},
};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

#[tokio::main]
async fn main() -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let admin = Router::new().route("/health/live", get(async || "live"));
    tokio::spawn(axum::serve(TcpListener::bind("0.0.0.0:9000").await?, admin).into_future());

    let routes = Router::new()
        .route("/", get(async || "Hello from shop\n"))
        .route("/slow", get(slow))
        .route("/announcements", post(announce))
        .route("/health/ready", get(async || "ready"));
    axum::serve(TcpListener::bind("0.0.0.0:3000").await?, routes)
        .with_graceful_shutdown(async move {
            terminate.recv().await;
        })
        .await
}

async fn slow() -> &'static str {
    sleep(Duration::from_secs(3)).await;
    "Done\n"
}

async fn announce(Json(_note): Json<Value>) -> (StatusCode, Json<Value>) {
    (StatusCode::CREATED, Json(json!({ "id": 0 })))
}
