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
use igo_core::Tracker;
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
    rejects: bool,
}

impl DrainGuard {
    /// Counts requests, and rejects new ones during the drain.
    pub fn new(tracker: Tracker) -> Self {
        Self { tracker, rejects: true }
    }

    /// Only counts requests.
    pub fn counting(tracker: Tracker) -> Self {
        Self { tracker, rejects: false }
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
        let DrainGuard { tracker, rejects } = &self.guard;
        let shut = *rejects && tracker.is_draining() && !tracker.app().is_reloading();
        let name = || format!("{} {:.200}", request.method(), request.uri().path());
        let Some(Ok(work)) = (!shut).then(|| tracker.track(name())) else {
            let rejection = match grpc::is_grpc(request.headers()) {
                true => grpc::unavailable(Body::empty()),
                false => rejection(request.version()),
            };
            return async move { Ok(rejection) }.boxed();
        };
        let response = self.inner.call(request);
        Box::pin(async move {
            let _work = work;
            Ok(response.await?.into_response())
        })
    }
}

fn rejection(version: Version) -> Response {
    let message = "This instance is shutting down. The request was not run: send it again.";
    let body = Json(json!({ "code": "SERVICE_UNAVAILABLE", "message": message }));
    let close = (version < Version::HTTP_2).then_some([(CONNECTION, "close")]);
    (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "0")], close, body).into_response()
}
