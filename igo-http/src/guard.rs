//! The drain guard.

use std::task::{Context, Poll};

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, future::BoxFuture};
use hyper::{
    Request, StatusCode, Version,
    header::{CONNECTION, RETRY_AFTER},
};
use igo_core::{Tracker, Work};
use serde_json::json;
use tower::{Layer, Service};

use crate::grpc;

/// A tower layer for routes whose work should not begin on an instance that is shutting down.
///
/// The tracker counts each request until its handler has responded. Once the drain has begun (not
/// during the delay, and not in a reload), new requests never reach the handler. They get 503,
/// `Retry-After: 0` and `{"code":"SERVICE_UNAVAILABLE","message":"…"}`, or in gRPC the status
/// `UNAVAILABLE`.
///
/// ```
/// use igo_http::{DrainGuard, axum::{Router, routing::post}};
///
/// # fn routes(app: &mut igo_core::App) -> Router {
/// let guard = DrainGuard::new(app.tracker("checkouts"));
/// Router::new().route("/checkout", post(async || "paid").layer(guard))
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct DrainGuard {
    tracker: Tracker,
    in_drain: InDrain,
}

/// What happens to a request that arrives during the drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum InDrain {
    Reject,
    Admit,
}

impl DrainGuard {
    /// Counts requests, and rejects new ones during the drain.
    pub fn new(tracker: Tracker) -> Self {
        Self { tracker, in_drain: InDrain::Reject }
    }

    /// Only counts requests.
    pub fn counting(tracker: Tracker) -> Self {
        Self { tracker, in_drain: InDrain::Admit }
    }

    /// Counts the request, or returns `None` if it must be rejected.
    fn admit<B>(&self, request: &Request<B>) -> Option<Work> {
        let is_draining = self.tracker.is_draining() && !self.tracker.app().is_reloading();
        if is_draining && self.in_drain == InDrain::Reject {
            return None;
        }
        let name = format!("{} {:.200}", request.method(), request.uri().path());
        self.tracker.track(name).ok()
    }
}

impl<S> Layer<S> for DrainGuard {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        Guarded { inner, guard: self.clone() }
    }
}

/// A service behind a [`DrainGuard`].
#[derive(Debug, Clone)]
pub struct Guarded<S> {
    inner: S,
    guard: DrainGuard,
}

impl<S, B> Service<Request<B>> for Guarded<S>
where
    S: Service<Request<B>, Response: IntoResponse, Future: Send + 'static>,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Some(work) = self.guard.admit(&request) else {
            let rejection = rejection(&request);
            return async move { Ok(rejection) }.boxed();
        };
        let response = self.inner.call(request);
        Box::pin(async move {
            let _work = work;
            Ok(response.await?.into_response())
        })
    }
}

fn rejection<B>(request: &Request<B>) -> Response {
    if grpc::is_grpc(request.headers()) {
        return grpc::unavailable(Body::empty());
    }
    let message = "This instance is shutting down. The request was not run: send it again.";
    let body = Json(json!({ "code": "SERVICE_UNAVAILABLE", "message": message }));
    let close = (request.version() < Version::HTTP_2).then_some([(CONNECTION, "close")]);
    (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "0")], close, body).into_response()
}
