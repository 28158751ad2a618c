//! A read that is cached in Redis.

use std::time::Duration;

use igo_core::Result;

use crate::{AppState, stats::Stats};

/// Returns the stats, which may be up to a minute old.
pub async fn stats(state: &AppState) -> Result<Stats> {
    let ttl = Duration::from_secs(60);
    let compute = || Stats::read(state);
    state.cache.get_or_compute("stats", ttl, compute).await
}
