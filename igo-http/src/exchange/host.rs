//! Refuses a request with several `Host` headers (RFC 9112, 3.2). A proxy and the app might each
//! believe another one.
//!
//! The RFC also refuses a request that has none. igo serves that, since health checkers send it.

use bytes::Bytes;
use hyper::{
    HeaderMap, Response, StatusCode, Version,
    header::{CONNECTION, HOST, HeaderValue},
};

#[inline]
pub(super) fn is_ambiguous(headers: &HeaderMap) -> bool {
    // Most requests repeat no header at all, which takes no lookup to see.
    headers.len() != headers.keys_len() && headers.get_all(HOST).iter().nth(1).is_some()
}

#[cold]
pub(super) fn refusal(version: Version) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from_static(b"the request has several Host headers"));
    *response.status_mut() = StatusCode::BAD_REQUEST;
    if version < Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
