//! Prepares an axum `Router`, so that it does less work for each request.

use axum::{Router, body::Body};
use hyper::{
    Request,
    body::{Body as _, Incoming},
};
use tower::ServiceExt;

use crate::{HttpService, RecordRoute};

pub(super) fn prepare(mut router: Router, records_routes: bool) -> impl HttpService {
    if records_routes {
        router = router.layer(RecordRoute::default());
    }
    // A router that was never given its state would build each route anew for every request.
    router.with_state(()).map_request(|request: Request<Incoming>| request.map(convert_body))
}

/// axum would box even an empty body, which is what most requests have.
#[inline]
fn convert_body(body: Incoming) -> Body {
    if body.is_end_stream() { Body::empty() } else { Body::new(body) }
}
