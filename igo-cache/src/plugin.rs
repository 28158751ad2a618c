//! The plugin that manages both the cache's shared connection and its pool.

use std::sync::Arc;

use igo_core::{Context, Gauge, InFlight, Layer, Plugin, Result, anyhow::anyhow, async_trait};

use crate::shared::Shared;

pub(crate) struct CachePlugin(pub(crate) Arc<Shared>);

#[async_trait]
impl Plugin for CachePlugin {
    fn name(&self) -> &str {
        self.0.pool.name()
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
        self.0.close();
        let running: Vec<_> = self.0.commands().into_iter().filter_map(|it| it.location).collect();
        self.0.pool.close(cx).await.map_err(|error| match running.first() {
            Some(line) => anyhow!("{error:#}; {} command(s) ran, one at {line}", running.len()),
            None => error,
        })
    }

    async fn check(&self) -> Result {
        if self.0.settings.required { self.0.check().await } else { Ok(()) }
    }

    fn in_flight(&self) -> Vec<InFlight> {
        [self.0.pool.in_flight(), self.0.commands()].concat()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let mut gauges = self.0.pool.gauges();
        let open = gauges.iter_mut().filter(|gauge| gauge.name == "pool_connections");
        open.for_each(|gauge| gauge.value += f64::from(self.0.is_up()));
        gauges
    }
}
