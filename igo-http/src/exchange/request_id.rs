//! The id by which one request is found in the log.

use std::fmt;

use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};

pub(super) const HEADER: HeaderName = HeaderName::from_static("x-request-id");
const MAX_BYTES: usize = 128;

/// A request's id. With `http.request_id` on, it is in each request's extensions, and in its header
/// `x-request-id`.
///
/// ```
/// use igo_http::{RequestId, axum::Extension};
///
/// async fn sorry(Extension(id): Extension<RequestId>) -> String {
///     format!("Please quote {id} when you write to us.")
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestId(pub(super) HeaderValue);

impl RequestId {
    /// The id: 1 to 128 letters, digits and characters of `-_.:=+/@`.
    pub fn as_str(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }

    /// Keeps the id that the client or a proxy sent if it is valid. Otherwise generates a new id
    /// and puts it in the header.
    pub(super) fn assign(headers: &mut HeaderMap) -> Self {
        let id = match headers.get(HEADER).map(HeaderValue::as_bytes) {
            // A clone of the header would keep hyper's whole read buffer alive.
            Some(sent) if is_valid(sent) => sent.to_vec(),
            _ => format!("{:032x}", fastrand::u128(..)).into_bytes(),
        };
        let id = HeaderValue::try_from(id).expect("it has only visible characters");
        headers.insert(HEADER, id.clone());
        Self(id)
    }
}

fn is_valid(id: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=+/@".contains(byte);
    (1..=MAX_BYTES).contains(&id.len()) && id.iter().all(is_allowed)
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
