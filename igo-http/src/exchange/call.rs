//! Follows a gRPC call, and ends it during a drain: between two messages, and always with a status.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use igo_core::Stage;
use tokio::time::{Instant, timeout_at};

use super::{OnDrain, call_observation::CallObservation};
use crate::{
    connection::{Exchange, ServerState},
    grpc::{Position, Status},
};

/// The state of one gRPC call. It creates a timer or registers a waker only once the handler is
/// pending.
#[derive(Default)]
pub(super) struct Call {
    pub(super) on_drain: Option<OnDrain>,
    /// Present until the call has its status, if it is measured or traced.
    observation: Option<Box<CallObservation>>,
    position: Position,
    has_sent: bool,
    /// Since when the handler has had nothing to send. A wait for flow control does not count.
    quiet_since: Option<Instant>,
    /// Wakes the task when the call may have to end: first when the drain begins, and then when the
    /// call has been quiet for `http.grpc_quiet` or the drain deadline is near.
    alarm: Option<BoxFuture<'static, ()>>,
}

impl Call {
    pub(super) fn new(observation: Option<CallObservation>) -> Self {
        Self { observation: observation.map(Box::new), ..Self::default() }
    }

    /// Records the status that `find` gives, if any. It is not called unless the call is observed and
    /// still lacks one.
    pub(super) fn record_status(&mut self, find: impl FnOnce() -> Option<Status>) {
        if self.observation.is_some()
            && let Some(status) = find()
            && let Some(observation) = self.observation.take()
        {
            observation.end(status);
        }
    }

    /// Records a chunk that the handler sends.
    pub(super) fn pass(&mut self, chunk: &[u8]) {
        self.position.advance(chunk);
        self.has_sent = true;
        self.quiet_since = None;
    }

    /// Whether the call must end now, even though the handler may have more to send.
    #[inline]
    pub(super) fn must_end(&self, exchange: &Exchange) -> bool {
        let server = &exchange.connection.server;
        if server.app.stage() < Stage::Draining || !self.position.is_between_messages() {
            return false;
        }
        if self.on_drain == Some(OnDrain::End) {
            return server.draining.is_cancelled();
        }
        let is_out_of_time = server.last_call.is_cancelled();
        if is_out_of_time {
            exchange.hold_until_cut();
        }
        is_out_of_time
    }

    /// Resolves when a call whose handler is pending should end.
    pub(super) fn poll_end(&mut self, exchange: &Exchange, cx: &mut Context<'_>) -> Poll<()> {
        let server = &exchange.connection.server;
        let quiet_deadline = self.quiet_deadline(server.settings.grpc_quiet);
        while self.position.is_between_messages() {
            let is_draining = server.draining.is_cancelled();
            let is_too_quiet = is_draining && quiet_deadline.is_some_and(|at| at <= Instant::now());
            if self.must_end(exchange) || is_too_quiet {
                return Poll::Ready(());
            }
            let alarm = self.alarm.get_or_insert_with(|| {
                if is_draining {
                    last_call_or(quiet_deadline, server.clone()).boxed()
                } else {
                    server.draining.clone().cancelled_owned().boxed()
                }
            });
            ready!(alarm.poll_unpin(cx));
            self.alarm = None;
        }
        Poll::Pending
    }

    /// Records that the handler has nothing to send, and returns when that will have lasted for
    /// `limit`. Returns `None` if the limit does not apply to this call.
    fn quiet_deadline(&mut self, limit: Duration) -> Option<Instant> {
        if !self.has_sent || self.on_drain.is_some() || limit.is_zero() {
            return None;
        }
        let since = *self.quiet_since.get_or_insert_with(Instant::now);
        Some(since + limit)
    }
}

async fn last_call_or(deadline: Option<Instant>, server: Arc<ServerState>) {
    let last_call = server.last_call.cancelled();
    if let Some(deadline) = deadline {
        // The caller finds out for itself which of the two came first.
        let _ = timeout_at(deadline, last_call).await;
    } else {
        last_call.await;
    }
}
