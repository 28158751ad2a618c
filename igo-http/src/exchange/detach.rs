//! A handler that outlives its client.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use axum::BoxError;
use futures_util::future::BoxFuture;
use tokio::runtime;
use tracing::Instrument;

use crate::{
    connection::{CURRENT, Exchange},
    throttle::throttled,
};

/// hyper drops a handler when the client disconnects, which would leave a POST's work half done. If
/// this wrapper has an exchange, dropping it moves the handler to its own task instead, and the
/// drain waits for that task.
pub(super) struct Detachable<T: 'static> {
    /// Taken out while it is polled, so that a future that completes or panics is never detached.
    future: Option<BoxFuture<'static, Result<T, BoxError>>>,
    exchange: Option<Exchange>,
}

impl<T> Detachable<T> {
    pub(super) fn new(
        future: BoxFuture<'static, Result<T, BoxError>>,
        exchange: Option<Exchange>,
    ) -> Self {
        Self { future: Some(future), exchange }
    }
}

impl<T> Future for Detachable<T> {
    type Output = Result<T, BoxError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut future = self.future.take().expect("polled after its end");
        let polled = future.as_mut().poll(cx);
        match polled {
            Poll::Pending => self.future = Some(future),
            Poll::Ready(_) => self.exchange = None,
        }
        polled
    }
}

impl<T> Drop for Detachable<T> {
    fn drop(&mut self) {
        let Some(future) = self.future.take() else { return };
        let Some(exchange) = self.exchange.take() else { return };
        let Ok(runtime) = runtime::Handle::try_current() else { return };
        let connection = exchange.connection.clone();
        let server = connection.server.clone();
        let Ok(permit) = server.detached.clone().try_acquire_owned() else {
            let name = exchange.name();
            throttled!(
                server.throttles.dropped_handler,
                warn!("dropped {name} with its client: http.max_detached are running")
            );
            return;
        };
        let detached = async move {
            let _exchange = exchange;
            let _permit = permit;
            server.cut.run_until_cancelled(future).await;
        };
        runtime.spawn(CURRENT.scope(connection, detached).in_current_span());
    }
}
