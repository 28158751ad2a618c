//! The databases and caches of one test.

use std::{collections::BTreeMap, mem};

use futures_util::future::BoxFuture;
use igo_core::{
    __private::{Sandbox, Store},
    Result, async_trait,
};
use parking_lot::Mutex;

/// The stores that were made for one test, by the URL that each stands in for. They outlive a
/// restart of the test's app.
#[derive(Default)]
pub(crate) struct Stores(Mutex<BTreeMap<String, Store>>);

impl Stores {
    /// Deletes every store, and returns the first error.
    pub(crate) async fn clear(&self) -> Result {
        let stores = mem::take(&mut *self.0.lock());
        let mut outcome = Ok(());
        for store in stores.into_values() {
            let removed = store.removal.await;
            outcome = outcome.and(removed);
        }
        outcome
    }

    fn find(&self, url: &str) -> Option<String> {
        let stores = self.0.lock();
        let is_itself_a_stand_in = || stores.values().find(|store| store.url == url);
        stores.get(url).or_else(is_itself_a_stand_in).map(|store| store.url.clone())
    }
}

#[async_trait]
impl Sandbox for Stores {
    /// Pools that have the same URL share one store, as they do in production.
    async fn url_for(&self, url: &str, make: BoxFuture<'_, Result<Store>>) -> Result<String> {
        if let Some(existing) = self.find(url) {
            return Ok(existing);
        }
        let made = make.await?;
        let mut stores = self.0.lock();
        Ok(stores.entry(url.to_owned()).or_insert(made).url.clone())
    }

    fn replaced_urls(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }
}
