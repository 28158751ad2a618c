//! The parts of gRPC's wire format that igo needs.

mod status;

use hyper::{
    HeaderMap, Response,
    header::{CONTENT_TYPE, HeaderValue},
};

pub(crate) use self::status::Status;

/// The length of a message's prefix: one byte of flags and four of length.
const PREFIX_BYTES: u8 = 5;

/// Whether a request or a reply is gRPC. gRPC-Web is not, since it has no trailers.
#[inline]
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    let Some(content_type) = headers.get(CONTENT_TYPE) else { return false };
    let rest = content_type.as_bytes().strip_prefix(b"application/grpc");
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// Whether a request is for gRPC's health service, which makes it a probe.
pub(crate) fn is_health_check(path: &str) -> bool {
    path.starts_with("/grpc.health.v1.Health/")
}

/// Trailers with the status `UNAVAILABLE`, which tells a client to try another server.
pub(crate) fn unavailable_trailers() -> HeaderMap {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("14"));
    trailers.insert("grpc-message", HeaderValue::from_static("the server is shutting down"));
    trailers
}

/// A response that carries only the status `UNAVAILABLE`. `body` must be empty.
pub(crate) fn unavailable<B>(body: B) -> Response<B> {
    let mut response = Response::new(body);
    *response.headers_mut() = unavailable_trailers();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

/// A position in a stream of gRPC messages.
#[derive(Debug, Default)]
pub(crate) struct Position {
    /// How much of the current message's prefix has passed.
    prefix_bytes: u8,
    /// Within the prefix, the length read so far. After it, the bytes left in the message.
    left: u32,
}

impl Position {
    pub(crate) fn advance(&mut self, mut bytes: &[u8]) {
        while let [first, rest @ ..] = bytes {
            if self.prefix_bytes < PREFIX_BYTES {
                self.prefix_bytes += 1;
                // The flags are shifted out again by the length's four bytes.
                self.left = (self.left << 8) | u32::from(*first);
                bytes = rest;
            } else {
                let taken = bytes.len().min(self.left as usize);
                self.left -= taken as u32;
                bytes = &bytes[taken..];
            }
            if self.prefix_bytes == PREFIX_BYTES && self.left == 0 {
                self.prefix_bytes = 0;
            }
        }
    }

    pub(crate) fn is_between_messages(&self) -> bool {
        self.prefix_bytes == 0
    }
}

#[cfg(test)]
mod tests {
    use super::Position;

    #[test]
    fn the_end_of_a_message_is_found_however_the_bytes_are_split() {
        let bytes = [&[1, 0, 0, 1, 2][..], &[7; 258], &[0; 5], &[0, 0, 0, 0, 1, 9]].concat();
        for size in [1, 2, 3, 263, 300] {
            let mut position = Position::default();
            let mut at = 0;
            for chunk in bytes.chunks(size) {
                position.advance(chunk);
                at += chunk.len();
                assert_eq!(position.is_between_messages(), [263, 268, 274].contains(&at), "{at}");
            }
        }
    }
}
