//! The handle to the queue.

use std::{
    fmt,
    sync::{Arc, OnceLock, Weak},
};

use igo_core::{App, Result};
use igo_db::{__private::Installer, Db};

use crate::{
    announcer::Announcer,
    runner::Runner,
    schema::{MissingRights, Purpose, QueueSchema},
    settings::Settings,
    store::Store,
};

/// The queue of durable jobs in one database. Cheap to clone.
#[derive(Clone)]
pub struct Jobs {
    /// On the app's pool.
    pub(crate) store: Arc<Store>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) announcer: Arc<Announcer>,
    pub(crate) missing_rights: Arc<MissingRights>,
    /// Weak, since the handlers' state usually holds this handle.
    pub(crate) runner: Arc<OnceLock<Weak<Runner>>>,
}

impl Jobs {
    /// Reads the section `jobs` of the settings, and installs the queue's schema in `db` if it is
    /// missing. This process runs no job until [`work`](Self::work) is called.
    ///
    /// # Errors
    ///
    /// If the database's role could not enqueue a job, the error names the rights that it lacks.
    pub async fn open(app: &mut App, db: &Db) -> Result<Self> {
        let jobs = Self::open_to_read(app, db).await?;
        jobs.missing_rights.allow(Purpose::Enqueue)?;
        Ok(jobs)
    }

    pub(crate) async fn open_to_read(app: &mut App, db: &Db) -> Result<Self> {
        let settings = Arc::new(Settings::read(app.config())?);
        QueueSchema.assemble(app);
        QueueSchema.install(db).await?;
        let missing_rights = Arc::new(MissingRights::find(db).await?);
        let store = Arc::new(Store::on_app_pool(db.clone()));
        let announcer = Arc::new(Announcer::new(app, store.clone()));
        Ok(Self { store, settings, announcer, missing_rights, runner: Arc::default() })
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").field("db", &self.store.db).finish_non_exhaustive()
    }
}
