//! The app. `assemble` puts it together for the service, the scripts and the tests alike.

#[cfg(feature = "jobs")]
pub mod jobs;
#[cfg(feature = "db")]
pub mod notes;
#[cfg(feature = "http")]
mod routes;
pub mod stats;

use std::time::Duration;

use igo_core::{App, Result, Tracker};

/// What handlers, jobs and scripts share. Every field is a cheap handle.
#[derive(Clone)]
pub struct AppState {
    /// A shutdown waits for whatever `jobs.spawn` has started. It does not wait for `tokio::spawn`.
    pub jobs: Tracker,
    #[cfg(feature = "db")]
    pub db: igo_db::Db,
    #[cfg(feature = "cache")]
    pub cache: igo_cache::Cache,
    /// Durable jobs, which are kept in the database.
    #[cfg(feature = "jobs")]
    pub job_queue: igo_jobs::Jobs,
}

pub async fn assemble(app: &mut App) -> Result<AppState> {
    app.on_crash(on_crash);
    igo_http::observe(app)?;

    #[cfg(feature = "db")]
    let db = igo_db::Db::open(app, "main").await?;
    let state = AppState {
        jobs: app.tracker("jobs"),
        #[cfg(feature = "jobs")]
        job_queue: igo_jobs::Jobs::open(app, &db).await?,
        #[cfg(feature = "db")]
        db,
        #[cfg(feature = "cache")]
        cache: igo_cache::Cache::open(app, "main").await?,
    };

    #[cfg(feature = "http")]
    igo_http::Http::serve(app, routes::routes().with_state(state.clone()))?;
    #[cfg(feature = "jobs")]
    jobs::work(app, &state)?;

    let hourly = Duration::from_secs(3600);
    app.every("stats", hourly, state.clone(), stats::log);
    #[cfg(feature = "db")]
    app.every("sweeper", hourly, state.db.clone(), notes::sweep);

    app.on_shutdown(state.clone(), on_shutdown);
    Ok(state)
}

/// Runs once, after the last request and job, while the database and the cache still work.
///
/// Put your clean-up here. Do not handle signals yourself, with `tokio::signal` or axum's
/// `with_graceful_shutdown`: igo does, and a second handler would race it.
async fn on_shutdown(_state: AppState) -> Result {
    tracing::info!("goodbye");
    Ok(())
}

/// Runs at once, in place of `on_shutdown`, when assembly, a worker or a script panics.
async fn on_crash(message: String) -> Result {
    tracing::error!("crashed: {message}");
    Ok(())
}
