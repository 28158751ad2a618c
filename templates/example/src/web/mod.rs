//! The HTTP routes. igo adds `/health`, `/health/ready` and `/health/live`.

#![cfg(feature = "http")]

mod cache_error;
mod cached;
mod db_error;
mod error;
mod jobs;
mod notes;

use std::time::Duration;

use axum::{Json, Router, extract::State, middleware::map_response, routing::get};
use igo_core::App;
use igo_http::Http;

pub use self::error::{Error, Result};
use crate::{AppState, stats::Stats};

pub fn serve(app: &mut App, state: &AppState) -> igo_core::Result {
    let routes = routes();
    #[cfg(feature = "db")]
    let routes = routes.merge(notes::routes());
    #[cfg(feature = "cache")]
    let routes = routes.merge(cached::routes());
    #[cfg(feature = "jobs")]
    let routes = routes.merge(jobs::routes());
    let routes = routes.layer(map_response(error::as_json));
    Http::serve(app, routes.with_state(state.clone()))
}

fn routes() -> Router<AppState> {
    Router::new()
        .route("/", get(hello))
        .route("/slow", get(slow))
        .route("/stats", get(stats))
}

async fn hello() -> &'static str {
    concat!("Hello from ", env!("CARGO_PKG_NAME"), "\n")
}

/// Request this and then press Ctrl-C: the answer still arrives.
async fn slow() -> &'static str {
    tokio::time::sleep(Duration::from_secs(3)).await;
    "Done\n"
}

async fn stats(State(state): State<AppState>) -> Result<Json<Stats>> {
    Ok(Json(Stats::read(&state).await?))
}
