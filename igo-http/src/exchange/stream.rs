//! Ends an endless response, such as an event stream, when the drain begins.

use std::{convert::Infallible, pin::Pin, task::Context};

use axum::response::{IntoResponseParts, ResponseParts};
use bytes::Bytes;
use hyper::{
    HeaderMap,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
    http::response::Parts,
};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::{connection::ServerState, grpc::is_grpc};

const EVENT_STREAM: &[u8] = b"text/event-stream";

/// What a drain does to a streamed response. Return it with the body to override the default, which
/// is `End` for an event stream that answers a GET, and `Finish` for everything else.
///
/// ```
/// use igo_http::{OnDrain, axum::{body::Body, response::IntoResponse}};
///
/// # fn endless_json_lines() -> Body { Body::empty() }
/// async fn tail() -> impl IntoResponse {
///     (OnDrain::End, endless_json_lines())
/// }
/// ```
///
/// Outside axum, put it in the response's extensions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnDrain {
    /// End it cleanly: an event stream between two events, a gRPC stream between two messages and
    /// with the status `UNAVAILABLE`, any other body between two chunks.
    End,
    /// Wait for it to finish like any other response, even if it is a gRPC stream that is idle.
    Finish,
}

impl IntoResponseParts for OnDrain {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        parts.extensions_mut().insert(self);
        Ok(parts)
    }
}

/// Ends a streamed body at a clean boundary once the drain has begun.
pub(super) struct EndOnDrain {
    drain: Pin<Box<WaitForCancellationFutureOwned>>,
    is_draining: bool,
    /// The position in an event stream. `None` if the body may end after any chunk.
    events: Option<Position>,
}

impl EndOnDrain {
    /// Returns `None` for a body that a drain waits for.
    pub(super) fn of(head: &Parts, answers_get: bool, server: &ServerState) -> Option<Box<Self>> {
        let is_events = is_event_stream(&head.headers);
        let ends = match head.extensions.get::<OnDrain>() {
            Some(chosen) => *chosen == OnDrain::End,
            None => is_events && answers_get,
        };
        // A gRPC call must end with trailers, so `Call` ends it instead.
        if !ends || is_grpc(&head.headers) {
            return None;
        }
        let can_parse_events = is_events && !head.headers.contains_key(CONTENT_ENCODING);
        Some(Box::new(Self {
            drain: Box::pin(server.draining.clone().cancelled_owned()),
            is_draining: false,
            events: can_parse_events.then(Position::default),
        }))
    }

    /// Whether the body should end now. Before the drain, this registers the task to be woken when
    /// the drain begins.
    pub(super) fn is_due(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.is_draining {
            self.is_draining = self.drain.as_mut().poll(cx).is_ready();
        }
        self.is_draining && self.events.is_none_or(Position::is_between_events)
    }

    /// Advances the position over `chunk`. During a drain, truncates the chunk at the end of the
    /// current event.
    pub(super) fn pass(&mut self, chunk: &mut Bytes) {
        let Some(position) = &mut self.events else { return };
        for (index, byte) in chunk.iter().enumerate() {
            position.advance(*byte);
            let is_inside_crlf = *byte == b'\r' && chunk.get(index + 1) == Some(&b'\n');
            if self.is_draining && position.is_between_events() && !is_inside_crlf {
                chunk.truncate(index + 1);
                return;
            }
        }
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    let Some(content_type) = headers.get(CONTENT_TYPE) else { return false };
    let start = content_type.as_bytes().get(..EVENT_STREAM.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(EVENT_STREAM))
}

/// A position in an event stream. An event ends at a blank line, and a line at CR, LF or CRLF.
#[derive(Debug, Clone, Copy, Default)]
struct Position {
    in_event: bool,
    in_line: bool,
    after_cr: bool,
}

impl Position {
    fn advance(&mut self, byte: u8) {
        match byte {
            b'\n' if self.after_cr => {}
            b'\n' | b'\r' if self.in_line => self.in_line = false,
            b'\n' | b'\r' => self.in_event = false,
            _ if self.in_line => {}
            // A comment, which servers send to keep the connection alive, begins no event.
            b':' => self.in_line = true,
            _ => {
                self.in_event = true;
                self.in_line = true;
            }
        }
        self.after_cr = byte == b'\r';
    }

    fn is_between_events(self) -> bool {
        !self.in_event && !self.in_line
    }
}

#[cfg(test)]
mod tests {
    use super::Position;

    #[test]
    fn an_event_ends_at_a_blank_line_in_any_line_ending() {
        let between = |text: &str| {
            let mut position = Position::default();
            for byte in text.bytes() {
                position.advance(byte);
            }
            position.is_between_events()
        };
        for text in
            ["", "data: a\n\n", "data: a\r\n\r\n", "data: a\r\r", ": ping\n", "id: 1\n:\n\n"]
        {
            assert!(between(text), "{text:?}");
        }
        for text in ["data: a", "data: a\n", "data: a\r\n", ": pi", "data: a\n: ping\n"] {
            assert!(!between(text), "{text:?}");
        }
    }
}
