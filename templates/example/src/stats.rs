//! Some figures about the app. A route, a periodic task and a script all use them.

use std::time::{Duration, UNIX_EPOCH};

use igo_core::{App, Result};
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

/// Starts a periodic task. It runs on every replica, and a shutdown waits for a run that has begun.
pub fn log_hourly(app: &mut App, state: &AppState) {
    app.every("stats", Duration::from_hours(1), state.clone(), log);
}

async fn log(state: AppState) -> Result {
    let stats = Stats::read(&state).await?;
    tracing::debug!("{stats:?}");
    Ok(())
}
