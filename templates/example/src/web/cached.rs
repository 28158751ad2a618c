//! A route that answers from the cache.

#![cfg(feature = "cache")]

use axum::{Json, Router, extract::State, routing::get};

use super::{Error, Result};
use crate::{AppState, cache, stats::Stats};

pub fn routes() -> Router<AppState> {
    Router::new().route("/stats/cached", get(stats))
}

async fn stats(State(state): State<AppState>) -> Result<Json<Stats>> {
    match cache::stats(&state).await {
        Ok(stats) => Ok(Json(stats)),
        Err(error) if error.is::<igo_cache::Error>() => Err(Error::Unavailable(error)),
        Err(error) => Err(Error::Internal(error)),
    }
}
