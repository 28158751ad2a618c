//! Reads a response to its end, and checks that it is complete.

use std::{pin::pin, time::Duration};

use futures_util::StreamExt;
use http_body_util::BodyExt;
use hyper::{HeaderMap, Response, StatusCode, body::Incoming, header::RETRY_AFTER};
use hyper_util::rt::TokioIo;
use tokio::time::sleep;
use tokio_tungstenite::{WebSocketStream, tungstenite::protocol::Role};
use tokio_util::sync::CancellationToken;

use super::request::Kind;

/// The `code` in the JSON body of the drain guard's 503.
const GUARD_CODE: &str = "SERVICE_UNAVAILABLE";
/// A stream that is still open this long after the end of a round counts as answered, and the
/// client stops reading it.
const STILL_OPEN: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum RequestOutcome {
    Answered(StatusCode),
    Rejected,
    /// No connection could be made.
    Refused,
    /// Sent, and never answered in full.
    Lost,
    /// The server certainly did not process the request, so any client would send it on another
    /// connection.
    Unsent,
}

pub(super) async fn read(
    kind: Kind,
    response: Response<Incoming>,
    over: &CancellationToken,
) -> RequestOutcome {
    let status = response.status();
    let whole = async {
        match kind {
            Kind::WebSocket if status == StatusCode::SWITCHING_PROTOCOLS => {
                websocket(response).await
            }
            _ => body(kind, response).await,
        }
    };
    let still_open = async {
        over.cancelled().await;
        sleep(STILL_OPEN).await;
    };
    tokio::select! {
        biased;
        request_outcome = whole => request_outcome.unwrap_or(RequestOutcome::Lost),
        () = still_open, if kind != Kind::Plain => RequestOutcome::Answered(status),
    }
}

async fn body(kind: Kind, response: Response<Incoming>) -> Option<RequestOutcome> {
    let (head, mut body) = response.into_parts();
    let mut opening = Vec::new();
    let mut last_line_ends = 2;
    // A gRPC call that fails at once has its status in the headers.
    let mut trailers = head.headers;
    while let Some(frame) = body.frame().await {
        match frame.ok()?.into_data() {
            Ok(data) if head.status == StatusCode::SERVICE_UNAVAILABLE && opening.len() < 1024 => {
                opening.extend(data)
            }
            Ok(data) if kind == Kind::Events => {
                last_line_ends = data.iter().fold(last_line_ends, count_line_ends)
            }
            Ok(_) => {}
            Err(frame) => trailers.extend(frame.into_trailers().ok()?),
        }
    }
    match kind {
        _ if is_from_guard(&trailers, &opening) => Some(RequestOutcome::Rejected),
        // A browser discards an event that lacks its final blank line, so it counts as lost.
        Kind::Events if head.status.is_success() && last_line_ends < 2 => None,
        Kind::Grpc if head.status.is_success() => {
            grpc_status(&trailers).map(RequestOutcome::Answered)
        }
        _ => Some(RequestOutcome::Answered(head.status)),
    }
}

/// An app's own 503 may have the same code, but it does not ask for a retry at once.
fn is_from_guard(headers: &HeaderMap, body: &[u8]) -> bool {
    let json = serde_json::from_slice::<serde_json::Value>(body);
    headers.get(RETRY_AFTER).is_some_and(|wait| wait == "0")
        && json.is_ok_and(|json| json["code"] == GUARD_CODE)
}

fn count_line_ends(count: u8, byte: &u8) -> u8 {
    match byte {
        b'\n' => count.saturating_add(1),
        b'\r' => count,
        _ => 0,
    }
}

/// Maps a call's gRPC status code to the HTTP status that gRPC's documentation specifies for it.
fn grpc_status(trailers: &HeaderMap) -> Option<StatusCode> {
    Some(match trailers.get("grpc-status")?.to_str().ok()? {
        "0" => StatusCode::OK,
        "3" | "9" | "11" => StatusCode::BAD_REQUEST,
        "4" => StatusCode::GATEWAY_TIMEOUT,
        "5" => StatusCode::NOT_FOUND,
        "6" | "10" => StatusCode::CONFLICT,
        "7" => StatusCode::FORBIDDEN,
        "8" => StatusCode::TOO_MANY_REQUESTS,
        "12" => StatusCode::NOT_IMPLEMENTED,
        "14" => StatusCode::SERVICE_UNAVAILABLE,
        "16" => StatusCode::UNAUTHORIZED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    })
}

/// A WebSocket has ended properly if the server sent a close frame.
async fn websocket(response: Response<Incoming>) -> Option<RequestOutcome> {
    let socket = TokioIo::new(hyper::upgrade::on(response).await.ok()?);
    let mut socket = pin!(WebSocketStream::from_raw_socket(socket, Role::Client, None).await);
    while !socket.next().await?.ok()?.is_close() {}
    // One more read sends the reply to the close frame.
    socket.next().await;
    Some(RequestOutcome::Answered(StatusCode::SWITCHING_PROTOCOLS))
}

#[cfg(test)]
mod tests {
    use hyper::header::HeaderValue;

    use super::*;

    #[test]
    fn the_apps_own_503_is_no_rejection_by_the_guard() {
        let body = br#"{"code": "SERVICE_UNAVAILABLE", "message": "try again later"}"#;
        assert!(!is_from_guard(&HeaderMap::new(), body));
        let at_once = HeaderMap::from_iter([(RETRY_AFTER, HeaderValue::from_static("0"))]);
        assert!(is_from_guard(&at_once, body));
    }
}
