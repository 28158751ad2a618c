//! The plugin that manages both the cache's shared connection and its pool.

use std::sync::Arc;

use igo_core::{Context, Gauge, InFlight, Layer, Plugin, Result, anyhow::anyhow, async_trait};

use crate::shared::Shared;

pub(crate) struct CachePlugin {
    pub(crate) shared: Arc<Shared>,
}

#[async_trait]
impl Plugin for CachePlugin {
    fn name(&self) -> &str {
        self.shared.pool.name()
    }

    fn layer(&self) -> Layer {
        Layer::Cache
    }

    fn closes_in_parallel(&self) -> bool {
        true
    }

    /// Closing the pool waits for every socket, including that of the shared connection, and cuts
    /// those that are still open when time runs out.
    async fn close(&self, cx: &Context) -> Result {
        self.shared.close();
        let running = self.shared.commands();
        let Err(error) = self.shared.pool.close(cx).await else {
            return Ok(());
        };
        match running.iter().find_map(|command| command.location.as_ref()) {
            Some(line) => {
                Err(anyhow!("{error:#}; {} command(s) ran, one at {line}", running.len()))
            }
            None => Err(error),
        }
    }

    async fn check(&self) -> Result {
        if self.shared.settings.required { self.shared.check().await } else { Ok(()) }
    }

    fn in_flight(&self) -> Vec<InFlight> {
        [self.shared.pool.in_flight(), self.shared.commands()].concat()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let mut gauges = self.shared.pool.gauges();
        // The pool does not count the shared connection.
        if self.shared.is_up()
            && let Some(open) = gauges.iter_mut().find(|gauge| gauge.name == "pool_connections")
        {
            open.value += 1.0;
        }
        gauges
    }
}
