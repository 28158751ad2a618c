//! Opens a [`Db`]: chooses its database, connects, and applies the migrations.

use igo_core::{App, Result, pool::Pool};

use crate::{Db, manager::Manager, settings::Settings, stand_in};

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
        let settings = stand_in::settings(app, name).await?;
        let manager = Manager::from_settings(app.config(), &settings)?;
        Ok((Self(Pool::open(app, settings.pool_options(), manager).await?), settings))
    }
}
