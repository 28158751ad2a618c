//! Opens a [`Db`]: chooses its database, connects, and applies the migrations.

use igo_core::{App, Result, pool::Pool};

use crate::{Db, session::Manager, settings::Settings, stand_in};

/// At the level `debug`, these modules log every query's parameters and literals, secrets among them.
const LOG_QUERIES: [&str; 3] =
    ["tokio_postgres::query", "tokio_postgres::prepare", "tokio_postgres::simple_query"];

/// Prepares the app for the pool `name`, and returns that pool's settings.
pub(crate) async fn prepare(app: &mut App, name: &str) -> Result<Settings> {
    for target in LOG_QUERIES {
        app.hide_log_target(target);
    }
    stand_in::settings(app, name).await
}

impl Db {
    /// Connects to `db.<name>.url`, which for `main` may come from `DATABASE_URL`.
    pub async fn open(app: &mut App, name: &str) -> Result<Self> {
        // The boxes keep the type of the app's `assemble` within rustc's depth limit.
        let (db, settings) = Box::pin(Self::open_unmigrated(app, name)).await?;
        if let Some(folder) = &settings.queries.migrate_on_start {
            Box::pin(db.migrate(folder)).await?;
        }
        Ok(db)
    }

    pub(crate) async fn open_unmigrated(app: &mut App, name: &str) -> Result<(Self, Settings)> {
        let settings = prepare(app, name).await?;
        let manager = Manager::from_settings(app, &settings)?;
        let pool = Pool::open(app, settings.pool_options(), manager).await?;
        Ok((Self { pool }, settings))
    }
}
