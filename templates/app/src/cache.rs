//! Redis.

#![cfg(feature = "cache")]

use igo_cache::Cache;
use igo_core::{App, Result};

/// Opens the cache whose settings are under `cache.main`.
pub async fn open(app: &mut App) -> Result<Cache> {
    Cache::open(app, "main").await
}
