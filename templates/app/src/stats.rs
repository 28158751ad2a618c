//! Some figures about the app. A route, a periodic task and a script all use them.

use std::time::UNIX_EPOCH;

use igo_core::Result;
use serde::{Deserialize, Serialize};

use crate::AppState;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// Milliseconds since 1970.
    pub computed_at: u64,
    pub version: String,
}

impl Stats {
    pub async fn read(_state: &AppState) -> Result<Self> {
        Ok(Self {
            computed_at: UNIX_EPOCH.elapsed()?.as_millis().try_into()?,
            version: env!("CARGO_PKG_VERSION").into(),
        })
    }
}

/// A periodic task. It runs on every replica, and a shutdown waits for a run that has begun.
pub async fn log(state: AppState) -> Result {
    tracing::info!("{:?}", Stats::read(&state).await?);
    Ok(())
}
