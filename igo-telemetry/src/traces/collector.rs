//! The HTTP client through which OpenTelemetry's exporter reaches the collector.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use hyper::{HeaderMap, Request, Response};
use igo_core::{Result, anyhow::anyhow, async_trait};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use tokio::runtime;

use super::{losses::Losses, variables};
use crate::client::{Receiver, ensure_success};

pub(super) struct Collector {
    receiver: Receiver,
    headers: HeaderMap,
    timeout: Duration,
    losses: Arc<Losses>,
    /// An outage is logged once, and not for each batch.
    is_failing: AtomicBool,
}

impl Collector {
    pub(super) fn from_variables(timeout: Duration, losses: Arc<Losses>) -> Result<Self> {
        Ok(Self {
            receiver: variables::collector()?,
            headers: variables::headers(),
            timeout,
            losses,
            is_failing: AtomicBool::new(false),
        })
    }

    /// A collector answers with success even if it has rejected some of the spans.
    fn count_rejections(&self, body: &[u8]) {
        if let Ok(reply) = ExportTraceServiceResponse::decode(body)
            && let Some(partial) = reply.partial_success
            && let Ok(count @ 1..) = u64::try_from(partial.rejected_spans)
        {
            self.losses.count_rejected(count, &partial.error_message);
        }
    }

    /// Blocks the exporter's own thread. The request runs on a separate runtime, because the app's
    /// runtime may be blocked when the last spans are sent.
    fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>> {
        request.headers_mut().extend(self.headers.clone());
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let reply = runtime.block_on(self.receiver.send(request, self.timeout));
        // Dropping the runtime would wait for a DNS lookup, which may hang.
        runtime.shutdown_background();
        reply
    }
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let reply = self.send(request);
        let outcome = match &reply {
            Ok(reply) => ensure_success(reply).inspect(|()| self.count_rejections(reply.body())),
            Err(error) => Err(anyhow!("{error:#}")),
        };
        let was_failing = self.is_failing.swap(outcome.is_err(), Ordering::Relaxed);
        if !was_failing {
            self.receiver.log_failure("traces", outcome);
        } else if outcome.is_ok() {
            tracing::info!(target: "igo", "the collector accepts traces again");
        }
        Ok(reply?)
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}
