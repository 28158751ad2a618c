//! The HTTP routes. igo adds `/health`, `/health/ready` and `/health/live`.

#[cfg(feature = "cache")]
pub mod cached;
mod error;
#[cfg(feature = "jobs")]
pub mod jobs;
#[cfg(feature = "db")]
pub mod notes;

use std::time::Duration;

use axum::{Json, Router, extract::State, routing::get};

pub use self::error::{Error, Result};
use crate::{AppState, stats::Stats};

pub fn routes() -> Router<AppState> {
    Router::new()
        .route("/", get(hello))
        .route("/slow", get(slow))
        .route("/stats", get(stats))
        .fallback(async || Error::NotFound)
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
