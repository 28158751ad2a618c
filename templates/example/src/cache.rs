//! Redis, and a read that is cached there.

#![cfg(feature = "cache")]

use std::time::Duration;

use igo_cache::Cache;
use igo_core::{App, Result};

use crate::{AppState, stats::Stats};

/// Opens the cache whose settings are under `cache.main`.
pub async fn open(app: &mut App) -> Result<Cache> {
    Cache::open(app, "main").await
}

/// Returns the stats, which may be up to a minute old.
pub async fn stats(state: &AppState) -> Result<Stats> {
    let ttl = Duration::from_secs(60);
    let compute = || Stats::read(state);
    state.cache.get_or_compute("stats", ttl, compute).await
}
