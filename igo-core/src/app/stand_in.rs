//! Where a pool finds a store that stands in for the real one, in development and in tests.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::{App, Config, Result, config::value_files::file_key};

/// Keeps the stores that were made for one test. igo-test shares one with the app, as an
/// `Arc<dyn Sandbox>`.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Returns the URL of the store that stands in for `url`, and awaits `make` if there is none yet.
    async fn url_for(&self, url: &str, make: BoxFuture<'_, Result<Store>>) -> Result<String>;

    /// Returns the URLs that have a stand-in so far.
    fn replaced_urls(&self) -> Vec<String>;
}

/// A store that belongs to one test.
#[allow(missing_debug_implementations, reason = "its URL may hold a password")]
pub struct Store {
    /// The store's URL.
    pub url: String,
    /// A future that deletes the store.
    pub removal: BoxFuture<'static, Result>,
}

/// The sandbox of the test that has started this app.
pub fn sandbox(app: &App) -> Option<Arc<dyn Sandbox>> {
    app.find_shared().cloned()
}

/// The URL of the server that the `igo` command has started for pools of this `kind`.
///
/// It is `None` if the pool `name` has a URL of its own, even an empty one. The pool `main` gets its
/// URL through the conventional variable instead.
pub fn local_server(config: &Config, kind: &str, name: &str) -> Option<String> {
    let key = format!("{kind}.{name}.url");
    let is_set = |key: &str| config.entries().contains_key(key);
    if name == "main" || is_set(&key) || is_set(&file_key(&key)) {
        return None;
    }
    config.local_server(kind).map(str::to_owned)
}
