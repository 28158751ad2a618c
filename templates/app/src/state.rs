//! What handlers, jobs and scripts share.

use igo_core::{App, Result, Tracker};

/// Every field is cheap to clone.
#[derive(Clone)]
pub struct AppState {
    /// A shutdown waits for what `tasks.spawn` has started. It does not wait for `tokio::spawn`.
    pub tasks: Tracker,
    #[cfg(feature = "db")]
    pub db: igo_db::Db,
    #[cfg(feature = "cache")]
    pub cache: igo_cache::Cache,
    /// Durable jobs. Unlike tasks, they are kept in the database and survive a crash.
    #[cfg(feature = "jobs")]
    pub jobs: igo_jobs::Jobs,
}

impl AppState {
    pub async fn open(app: &mut App) -> Result<Self> {
        #[cfg(feature = "db")]
        let db = crate::db::open(app).await?;
        Ok(Self {
            tasks: app.tracker("tasks"),
            #[cfg(feature = "jobs")]
            jobs: crate::jobs::open(app, &db).await?,
            #[cfg(feature = "db")]
            db,
            #[cfg(feature = "cache")]
            cache: crate::cache::open(app).await?,
        })
    }
}
