//! Ends an endless response, such as an event stream, when the drain begins.

use std::{convert::Infallible, pin::Pin, task::Context};

use axum::response::{IntoResponseParts, ResponseParts};
use bytes::Bytes;
use hyper::{
    header::{CONTENT_ENCODING, CONTENT_TYPE},
    http::response::Parts,
};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::{connection::ServerState, grpc::is_grpc};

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
    draining: bool,
    /// The position in an event stream. `None` if the body may end after any chunk.
    events: Option<Position>,
}

impl EndOnDrain {
    pub(super) fn of(head: &Parts, answers_get: bool, server: &ServerState) -> Option<Box<Self>> {
        let kind = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..17));
        let is_events = kind.is_some_and(|kind| kind.eq_ignore_ascii_case(b"text/event-stream"));
        let chosen = head.extensions.get::<OnDrain>();
        let ends = chosen.map_or(is_events && answers_get, |chosen| *chosen == OnDrain::End);
        // A gRPC call must end with trailers, so `Call` ends it instead.
        (ends && !is_grpc(&head.headers)).then(|| {
            let can_parse_events = is_events && !head.headers.contains_key(CONTENT_ENCODING);
            let drain = Box::pin(server.draining.clone().cancelled_owned());
            Box::new(Self {
                drain,
                draining: false,
                events: can_parse_events.then(Position::default),
            })
        })
    }

    /// Whether the body should end now. Before the drain, this registers the task to be woken when
    /// the drain begins.
    pub(super) fn is_due(&mut self, cx: &mut Context<'_>) -> bool {
        self.draining = self.draining || self.drain.as_mut().poll(cx).is_ready();
        self.draining && self.events.is_none_or(Position::is_between_events)
    }

    /// Advances the position over `chunk`. During a drain, truncates the chunk at the end of the
    /// current event.
    pub(super) fn pass(&mut self, chunk: &mut Bytes) {
        let Some(position) = &mut self.events else { return };
        for (index, byte) in chunk.iter().enumerate() {
            position.advance(*byte);
            let half_a_line_end = *byte == b'\r' && chunk.get(index + 1) == Some(&b'\n');
            if self.draining && position.is_between_events() && !half_a_line_end {
                return chunk.truncate(index + 1);
            }
        }
    }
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
            b'\n' | b'\r' => self.in_event &= std::mem::take(&mut self.in_line),
            // A comment, which servers send to keep the connection alive, begins no event.
            b':' if !self.in_line => self.in_line = true,
            _ => (self.in_event, self.in_line) = (self.in_event || !self.in_line, true),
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
            text.bytes().for_each(|byte| position.advance(byte));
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
