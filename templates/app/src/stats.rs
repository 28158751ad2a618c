//! A read that is cached when the `cache` feature is on.

use std::time::UNIX_EPOCH;

use igo_core::Result;
use serde::{Deserialize, Serialize};

use crate::AppState;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// Milliseconds since 1970. It stands still while the value comes from the cache.
    pub computed_at: u64,
    #[cfg(feature = "db")]
    pub notes: i64,
}

impl Stats {
    #[cfg(feature = "cache")]
    pub async fn read(state: &AppState) -> Result<Self> {
        let ttl = std::time::Duration::from_secs(10);
        let compute = || Self::compute(state);
        state.cache.get_or_compute("stats", ttl, compute).await
    }

    #[cfg(not(feature = "cache"))]
    pub async fn read(state: &AppState) -> Result<Self> {
        Self::compute(state).await
    }

    #[cfg_attr(not(feature = "db"), allow(unused_variables))]
    async fn compute(state: &AppState) -> Result<Self> {
        Ok(Self {
            computed_at: UNIX_EPOCH.elapsed()?.as_millis().try_into()?,
            #[cfg(feature = "db")]
            notes: crate::notes::count(&state.db).await?,
        })
    }
}

/// A periodic job. It reads past the cache, so that it logs what is true now.
pub async fn log(state: AppState) -> Result {
    tracing::info!("{:?}", Stats::compute(&state).await?);
    Ok(())
}
