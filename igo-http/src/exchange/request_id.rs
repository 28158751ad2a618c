//! The id by which one request is found in the log.

use std::fmt;

use bytes::Bytes;
use hyper::{
    HeaderMap,
    header::{Entry, HeaderName, HeaderValue},
};

const HEADER: HeaderName = HeaderName::from_static("x-request-id");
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
pub struct RequestId(HeaderValue);

impl RequestId {
    /// The id: 1 to 128 letters, digits and characters of `-_.:=+/@`.
    pub fn as_str(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }

    /// Keeps the id that the client or a proxy sent if it is valid. Otherwise generates a new id
    /// and puts it in the header.
    pub(super) fn assign(headers: &mut HeaderMap) -> Self {
        match headers.entry(HEADER) {
            Entry::Vacant(entry) => Self(entry.insert(generate()).clone()),
            Entry::Occupied(mut entry) => {
                let sent = entry.get().as_bytes();
                // A clone of the header would keep hyper's whole read buffer alive.
                let id = if is_valid(sent) { to_header(sent.to_vec().into()) } else { generate() };
                entry.insert(id.clone());
                Self(id)
            }
        }
    }

    /// Puts the id on a response, unless the handler has set one.
    pub(super) fn echo_in(&self, headers: &mut HeaderMap) {
        headers.entry(HEADER).or_insert_with(|| self.0.clone());
    }
}

/// Returns 32 random hexadecimal digits.
fn generate() -> HeaderValue {
    let mut digits = [0; 32];
    fastrand::fill(&mut digits);
    let digits = digits.map(|byte| match byte % 16 {
        low @ 0..10 => b'0' + low,
        high => b'a' + high - 10,
    });
    to_header(Bytes::from_owner(digits))
}

fn to_header(id: Bytes) -> HeaderValue {
    HeaderValue::from_maybe_shared(id).expect("it has only visible characters")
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
