//! A plugin that counts reads in memory, so that a cached read costs no database write.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use igo_core::{App, Context, Layer, Plugin, Result, async_trait};
use igo_db::Db;

/// Adds to `orders.views` every ten seconds, and once more when the app closes.
#[derive(Clone)]
pub struct Views {
    db: Db,
    unsaved: Arc<Mutex<HashMap<i64, i64>>>,
}

impl Views {
    /// Adds the plugin and its timer to `app`.
    pub fn open(app: &mut App, db: Db) -> Self {
        let views = Self { db, unsaved: Arc::default() };
        app.add(views.clone());
        app.every("views", Duration::from_secs(10), views.clone(), Self::save);
        views
    }

    /// Counts one read of an order.
    pub fn count(&self, id: i64) {
        *self.unsaved.lock().unwrap().entry(id).or_default() += 1;
    }

    /// A failed save drops its counts: it may have taken effect, and a retry would count twice.
    async fn save(self) -> Result {
        let (ids, counts): (Vec<_>, Vec<_>) = self.unsaved.lock().unwrap().drain().unzip();
        let sql = "update orders set views = views + seen.count
                   from unnest($1::bigint[], $2::bigint[]) as seen (id, count)
                   where orders.id = seen.id";
        self.db.execute(sql, &[&ids, &counts]).await?;
        Ok(())
    }
}

#[async_trait]
impl Plugin for Views {
    fn name(&self) -> &str {
        "views"
    }

    /// Services close after the last request, and before the database.
    fn layer(&self) -> Layer {
        Layer::Service
    }

    async fn close(&self, _: &Context) -> Result {
        self.clone().save().await
    }
}
