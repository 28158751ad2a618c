//! The file of marks, and the plugins and the log layer that exist only to write to it.

use std::{env, fs::OpenOptions, io::Write};

use igo_cache::Cache;
use igo_core::{Context, Layer, Plugin, Result, async_trait};
use igo_db::Db;

pub(crate) fn mark(line: &str) -> Result {
    if let Some(path) = env::var_os("SPECIMEN_MARKS") {
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        file.write_all(format!("{line}\n").as_bytes())?;
    }
    Ok(())
}

pub(crate) struct MarkTargets;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for MarkTargets {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        mark(event.metadata().target()).expect("the marks file is writable");
    }
}

pub(crate) struct MarkClose;

#[async_trait]
impl Plugin for MarkClose {
    fn name(&self) -> &str {
        "mark_close"
    }

    async fn close(&self, _: &Context) -> Result {
        mark("closed")
    }
}

pub(crate) struct QueryAfterClose {
    pub(crate) db: Option<Db>,
    pub(crate) cache: Option<Cache>,
}

#[async_trait]
impl Plugin for QueryAfterClose {
    fn name(&self) -> &str {
        "query_after_close"
    }

    fn layer(&self) -> Layer {
        Layer::Telemetry
    }

    async fn close(&self, _: &Context) -> Result {
        if let Some(db) = &self.db
            && let Err(error) = db.execute("select 1", &[]).await
        {
            mark(&error.to_string())?;
        }
        if let Some(cache) = &self.cache
            && let Err(error) = cache.get::<bool>("hook").await
        {
            mark(&error.to_string())?;
        }
        Ok(())
    }
}
