//! The app. `assemble` puts it together for the service, the scripts and the tests alike.

#[cfg(feature = "cache")]
pub mod cached;
#[cfg(feature = "jobs")]
pub mod jobs;
#[cfg(feature = "db")]
pub mod notes;
pub mod stats;
#[cfg(feature = "http")]
pub mod web;

use std::time::Duration;

use igo_core::{App, Result, Tracker};

const HOURLY: Duration = Duration::from_secs(3600);

/// What handlers, jobs and scripts share. Every field is cheap to clone.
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
    {
        let routes = web::routes();
        #[cfg(feature = "db")]
        let routes = routes.merge(web::notes::routes());
        #[cfg(feature = "cache")]
        let routes = routes.merge(web::cached::routes());
        #[cfg(feature = "jobs")]
        let routes = routes.merge(web::jobs::routes());
        igo_http::Http::serve(app, routes.with_state(state.clone()))?;
    }

    app.every("stats", HOURLY, state.clone(), stats::log);
    #[cfg(feature = "db")]
    app.every("sweeper", HOURLY, state.db.clone(), notes::sweep);
    #[cfg(feature = "jobs")]
    jobs::work(app, &state)?;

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
