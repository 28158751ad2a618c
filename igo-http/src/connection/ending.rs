//! Why a connection ended, and what the log says of that.
//!
//! A client can cause nearly every ending at will, so each is logged at `debug`. What an operator
//! needs to see has a line of its own, which is throttled.

use std::{
    error::Error,
    fmt::{self, Display},
    io, iter,
};

use super::{Connection, life::Limit, requests::Slot, stall::Stall};
use crate::throttle::throttled;

pub(crate) enum Ending {
    /// One side closed the connection between two requests.
    Finished,
    /// The connection was asked to close because of this limit, and did so in order.
    Retired(Limit),
    /// The connection reached this limit, and igo closed it.
    Expired(Limit),
    /// The connection was reset, because the peer made no progress.
    Stalled(Stall),
    /// The client disconnected in the middle of a request.
    ClientLeft,
    /// The client broke the rules of HTTP.
    Malformed(hyper::Error),
    /// A read or a write failed.
    Broken(hyper::Error),
    /// The app's HTTP/1 response could not be completed. In HTTP/2 that ends only one stream.
    ResponseFailed(hyper::Error),
    HandshakeFailed(io::Error),
}

impl Ending {
    /// The ending of a connection for which hyper has returned `outcome`.
    pub(crate) fn of(outcome: hyper::Result<()>) -> Self {
        let Err(error) = outcome else { return Self::Finished };
        if error.is_user() {
            return Self::ResponseFailed(error);
        }
        // hyper reports h2's I/O errors as its own, so this is a GOAWAY from one side.
        match error.source().and_then(|source| source.downcast_ref::<h2::Error>()) {
            Some(goaway) if goaway.is_remote() => Self::ClientLeft,
            Some(_) => Self::Malformed(error),
            None if error.is_parse() => Self::Malformed(error),
            None if error.is_incomplete_message() => Self::ClientLeft,
            None => Self::Broken(error),
        }
    }

    /// Whether HTTP itself ended without a fault.
    pub(crate) fn is_orderly(&self) -> bool {
        matches!(self, Self::Finished | Self::Retired(_))
    }

    /// The log's field `reason`. `docs/http.md` lists its values.
    fn reason(&self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Retired(limit) | Self::Expired(limit) => match limit {
                Limit::HeadTimeout => "head_timeout",
                Limit::IdleTimeout => "idle_timeout",
                Limit::Eviction => "evicted",
                Limit::Drain => "drain",
                Limit::Cut => "cut",
            },
            Self::Stalled(_) => "stalled",
            Self::ClientLeft => "client_left",
            Self::Malformed(_) => "malformed",
            Self::Broken(_) => "io_error",
            Self::ResponseFailed(_) => "response_failed",
            Self::HandshakeFailed(_) => "tls_handshake",
        }
    }
}

impl From<Limit> for Ending {
    fn from(limit: Limit) -> Self {
        Self::Expired(limit)
    }
}

impl Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finished | Self::Retired(_) | Self::Expired(_) | Self::ClientLeft => {
                f.write_str("a connection ended")
            }
            Self::Stalled(stall) => write!(f, "a connection ended: {stall}"),
            Self::Malformed(error) | Self::Broken(error) | Self::ResponseFailed(error) => {
                write!(f, "a connection ended: {}", with_causes(error))
            }
            Self::HandshakeFailed(error) => write!(f, "a TLS handshake failed: {error}"),
        }
    }
}

impl Connection {
    pub(crate) fn log_ending(&self, ending: Ending) {
        let ending = self.interruption().unwrap_or(ending);
        let reason = ending.reason();
        tracing::debug!(target: "igo::connection", peer = %self.peer, reason, "{ending}");
    }

    /// A stall and a cut shut the socket down from outside the connection's task, which may see
    /// nothing but the end of its input.
    fn interruption(&self) -> Option<Ending> {
        if let Some(stall) = self.lock().progress.reset_for {
            return Some(Ending::Stalled(stall));
        }
        // The token has a lock that all connections share, and a drain alerts each before the cut.
        let is_cut = self.is_alerted() && self.server.cut.is_cancelled();
        is_cut.then_some(Ending::Expired(Limit::Cut))
    }

    /// Logs that the response to `request` could not be completed. That is the app's fault, but a
    /// client may be able to provoke it at will.
    #[cold]
    pub(crate) fn log_failed_response(&self, request: &str, error: &(dyn Error + 'static)) {
        throttled!(
            self.server.throttles.failed_response,
            warn!(peer = %self.peer, "the response to {request} failed: {}", with_causes(error))
        );
    }

    pub(super) fn log_stall(&self, stall: Stall) {
        let request = self.last_request();
        throttled!(
            self.server.throttles.dropped_client,
            info!(peer = %self.peer, request, "dropped a client: {stall}")
        );
    }

    /// The method and path of the last HTTP/1 request, or of one HTTP/2 request.
    pub(crate) fn last_request(&self) -> Option<String> {
        self.lock().slots.first().map(Slot::name)
    }
}

/// Joins an error's message and those of its causes.
fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    let mut messages: Vec<String> = chain.map(ToString::to_string).collect();
    // A wrapper such as `axum::Error` repeats the message of its cause.
    messages.dedup();
    messages.join(": ")
}
