//! The HTTP routes. igo adds `/health`, `/health/ready` and `/health/live`.

#![cfg(feature = "http")]

mod cache_error;
mod db_error;
mod error;

use axum::{Router, middleware::map_response};
use igo_core::App;
use igo_http::Http;

pub use self::error::{Error, Result};
use crate::AppState;

pub fn serve(app: &mut App, state: &AppState) -> igo_core::Result {
    let routes = routes().layer(map_response(error::as_json));
    Http::serve(app, routes.with_state(state.clone()))
}

/// Add yours with `.route("/path", get(handler))`. A handler that can fail returns a [`Result`].
fn routes() -> Router<AppState> {
    Router::new()
}
