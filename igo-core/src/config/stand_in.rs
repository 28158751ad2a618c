//! Databases and caches that stand in for real ones, in development and in tests.
//!
//! This is for igo's crates, and may change in any release.

use std::{collections::BTreeMap, mem, sync::Arc};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{Config, value_files::SUFFIX};
use crate::Result;

/// The stores that were made for one test. It outlives a restart of the test's app.
#[derive(Default)]
#[allow(missing_debug_implementations, reason = "its URLs may hold passwords")]
pub struct Sandbox(Mutex<BTreeMap<String, Store>>);

/// A database or a cache that belongs to one test.
#[allow(missing_debug_implementations, reason = "its URL may hold a password")]
pub struct Store {
    /// The store's URL.
    pub url: String,
    /// A future that deletes the store.
    pub removal: BoxFuture<'static, Result>,
}

impl Sandbox {
    /// Returns the URL of the store that stands in for `url`, and calls `make` if there is none yet.
    /// Pools that have the same URL therefore share one store, as they do in production.
    pub async fn url_for(
        &self,
        url: &str,
        make: impl Future<Output = Result<Store>>,
    ) -> Result<String> {
        let made = self.0.lock().iter().find_map(|(original, store)| {
            (original == url || store.url == url).then(|| store.url.clone())
        });
        if let Some(made) = made {
            return Ok(made);
        }
        let store = make.await?;
        Ok(self.0.lock().entry(url.to_owned()).or_insert(store).url.clone())
    }

    /// Returns the URLs that have a stand-in so far.
    pub fn replaced_urls(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }

    /// Deletes every store, and returns the first error.
    pub async fn clear(&self) -> Result {
        let (stores, mut outcome) = (mem::take(&mut *self.0.lock()), Ok(()));
        for store in stores.into_values() {
            outcome = outcome.and(store.removal.await);
        }
        outcome
    }
}

impl Config {
    /// Makes every pool that is opened with these settings use a store of its own in `sandbox`.
    #[doc(hidden)]
    #[must_use]
    pub fn in_sandbox(self, sandbox: Arc<Sandbox>) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// The sandbox of the test that has started this app.
    #[doc(hidden)]
    pub fn sandbox(&self) -> Option<Arc<Sandbox>> {
        self.sandbox.clone()
    }

    /// The URL of the server that the `igo` command has started for pools of this `kind`, such as
    /// `db`. It is `None` if the pool `name` has a URL of its own, even an empty one. The pool `main`
    /// gets its URL through the conventional variable instead.
    #[doc(hidden)]
    pub fn local_server(&self, kind: &str, name: &str) -> Option<String> {
        let is_set = |suffix| self.entries.contains_key(&format!("{kind}.{name}.url{suffix}"));
        self.local_servers
            .get(kind)
            .filter(|_| name != "main" && !is_set("") && !is_set(SUFFIX))
            .cloned()
    }
}
