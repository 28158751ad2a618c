//! Prepares an axum `Router`, so that it does less work for each request.

use axum::{Router, body::Body};
use hyper::{
    Request, Version,
    body::{Body as _, Incoming},
};
use tower::ServiceExt;

use crate::{HttpService, RecordRoute, connection::RequestBody};

pub(super) fn prepare(mut router: Router, records_routes: bool) -> impl HttpService {
    if records_routes {
        router = router.layer(RecordRoute::default());
    }
    // A router that was never given its state would build each route anew for every request.
    router.with_state(()).map_request(|request: Request<Incoming>| {
        let version = request.version();
        request.map(|body| convert_body(body, version))
    })
}

#[inline]
fn convert_body(body: Incoming, version: Version) -> Body {
    if body.is_end_stream() {
        // axum would box even an empty body, which is what most requests have.
        Body::empty()
    } else if version == Version::HTTP_2 {
        Body::new(body)
    } else {
        Body::new(RequestBody::new(body))
    }
}
