//! The queue of spans that wait for their export.
//!
//! OpenTelemetry's batch processor does not tell how many spans it drops. So igo counts the spans
//! that go in and out, and drops a span itself if the processor would have no room for it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use opentelemetry::Context;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{BatchConfigBuilder, BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor},
};

use super::{losses::Losses, variables};

const DEFAULT_CAPACITY: usize = 2048;
const DEFAULT_BATCH: usize = 512;

#[derive(Debug)]
pub(super) struct Queue {
    batches: BatchSpanProcessor,
    /// How many more spans fit.
    room: Arc<AtomicUsize>,
    losses: Arc<Losses>,
}

/// An exporter that gives the room of each batch back to the queue.
#[derive(Debug)]
struct Outlet<E> {
    exporter: E,
    room: Arc<AtomicUsize>,
}

impl Queue {
    pub(super) fn new(exporter: impl SpanExporter + 'static, losses: Arc<Losses>) -> Self {
        let capacity = variables::size("OTEL_BSP_MAX_QUEUE_SIZE").unwrap_or(DEFAULT_CAPACITY);
        let batch = variables::size("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(DEFAULT_BATCH);
        let config = BatchConfigBuilder::default()
            .with_max_queue_size(capacity)
            .with_max_export_batch_size(batch)
            .build();
        let room = Arc::new(AtomicUsize::new(capacity));
        let batches = BatchSpanProcessor::new(Outlet { exporter, room: room.clone() }, config);
        Self { batches, room, losses }
    }
}

impl SpanProcessor for Queue {
    fn on_start(&self, span: &mut Span, cx: &Context) {
        self.batches.on_start(span, cx);
    }

    fn on_end(&self, span: SpanData) {
        let take_one = |room: usize| room.checked_sub(1);
        match self.room.try_update(Ordering::Acquire, Ordering::Relaxed, take_one) {
            Ok(_) => self.batches.on_end(span),
            Err(_) => self.losses.count_dropped(),
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.batches.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.batches.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.batches.set_resource(resource);
    }
}

impl<E: SpanExporter> SpanExporter for Outlet<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.room.fetch_add(batch.len(), Ordering::Release);
        self.exporter.export(batch).await
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
