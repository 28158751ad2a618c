//! The app. `assemble` puts it together for the service, the scripts and the tests alike.
//!
//! A module that needs a Cargo feature says so at its top, and is not compiled without it.

pub mod cache;
pub mod db;
pub mod jobs;
{{#if example}}
pub mod notes;
{{/if}}
mod state;
{{#if example}}
pub mod stats;
{{/if}}
pub mod web;

use igo_core::{App, Result};

pub use crate::state::AppState;

pub async fn assemble(app: &mut App) -> Result<AppState> {
    app.on_crash(on_crash);
    igo_http::observe(app)?;
    let state = AppState::open(app).await?;

    #[cfg(feature = "http")]
    web::serve(app, &state)?;
    #[cfg(feature = "jobs")]
    jobs::work(app, &state)?;
{{#if example}}
    stats::log_hourly(app, &state);
{{/if}}

    app.on_shutdown(state.clone(), on_shutdown);
    Ok(state)
}

/// Runs once, after the last request and job, while the database and the cache still work.
///
/// Put your clean-up here. Do not handle signals yourself, with `tokio::signal` or axum's
/// `with_graceful_shutdown`: igo handles them, and a second handler would race with it.
async fn on_shutdown(_state: AppState) -> Result {
    tracing::debug!("goodbye");
    Ok(())
}

/// Runs at once, in place of `on_shutdown`, when assembly, a worker or a script panics.
async fn on_crash(message: String) -> Result {
    tracing::error!("crashed: {message}");
    Ok(())
}
