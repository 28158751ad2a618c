//! Records a request's route, which is visible only inside a `Router`.

use std::{
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use axum::extract::MatchedPath;
use hyper::Request;
use tower::{Layer, Service};

/// A cell for the route's pattern. It is passed into the router in the request's extensions.
#[derive(Clone, Default)]
pub(super) struct Route(Arc<OnceLock<MatchedPath>>);

impl Route {
    pub(super) fn pattern(&self) -> Option<&str> {
        self.0.get().map(MatchedPath::as_str)
    }
}

/// A tower layer that tells the metrics and the traces which route a request has matched.
///
/// [`Http::serve`](crate::Http::serve) adds it to a `Router` automatically. Add it yourself if the
/// router is wrapped in another service, since igo cannot reach the router there.
///
/// ```
/// use igo_http::{RecordRoute, axum::{Router, routing::get}};
///
/// let router: Router = Router::new().route("/", get("hello")).layer(RecordRoute::default());
/// ```
#[derive(Debug, Clone)]
pub struct RecordRoute<S = ()>(S);

impl Default for RecordRoute {
    fn default() -> Self {
        Self(())
    }
}

impl<S> Layer<S> for RecordRoute {
    type Service = RecordRoute<S>;

    fn layer(&self, inner: S) -> RecordRoute<S> {
        RecordRoute(inner)
    }
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for RecordRoute<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> S::Future {
        let extensions = request.extensions();
        if let Some(Route(pattern)) = extensions.get::<Route>()
            && let Some(matched) = extensions.get::<MatchedPath>()
        {
            pattern.get_or_init(|| matched.clone());
        }
        self.0.call(request)
    }
}
