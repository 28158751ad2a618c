//! How a request fails. The reply is JSON, such as `{"code": "NOT_FOUND", "message": "..."}`.

use axum::{
    Extension, Json,
    body::to_bytes,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

/// A longer message of axum's, which would be quoting the request, is not passed on.
const MAX_MESSAGE_BYTES: usize = 4096;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    /// 404
    NotFound,
    /// 409, with a message for the client.
    Conflict(String),
    /// 422, with a message for the client.
    Invalid(String),
    /// 422 for a reference to a record that does not exist, or 409 for a `DELETE` of a record that
    /// others refer to. PostgreSQL has one code for both, so the request's method decides.
    ForeignKey,
    /// 500. The cause goes only to the log.
    Internal(anyhow::Error),
    /// 503, when trying again later may help. The cause goes only to the log.
    Unavailable(anyhow::Error),
    /// 503, when a transaction has lost to another one. Match on this to run it again.
    TransactionConflict,
}

/// Marks the reply to an [`Error::ForeignKey`], for [`as_json`].
#[derive(Clone)]
struct BrokenReference;

/// To pass up an error of any other type, write `.context("what failed")?` with `anyhow::Context`.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if let Self::Internal(cause) | Self::Unavailable(cause) = &self {
            tracing::error!("a request failed: {cause:#}");
        }
        match self {
            Self::NotFound => reply(StatusCode::NOT_FOUND, "there is nothing here"),
            Self::Conflict(message) => reply(StatusCode::CONFLICT, &message),
            Self::Invalid(message) => reply(StatusCode::UNPROCESSABLE_ENTITY, &message),
            Self::ForeignKey => {
                let error = Self::Invalid("it refers to a record that does not exist".into());
                (Extension(BrokenReference), error).into_response()
            }
            Self::Internal(_) => reply(StatusCode::INTERNAL_SERVER_ERROR, "something went wrong"),
            Self::Unavailable(_) => reply(StatusCode::SERVICE_UNAVAILABLE, "try again later"),
            Self::TransactionConflict => reply(StatusCode::SERVICE_UNAVAILABLE, "try again"),
        }
    }
}

/// Gives axum's own refusals the same shape, and keeps their status and headers: 400 for malformed
/// JSON or a bad path or query, 404, 405, 413, 415, and 422 for JSON that does not fit its type.
pub async fn as_json(method: Method, response: Response) -> Response {
    if method == Method::DELETE && response.extensions().get::<BrokenReference>().is_some() {
        return Error::Conflict("other records refer to it".into()).into_response();
    }
    let kind = response.headers().get(header::CONTENT_TYPE);
    let is_text = kind.is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !response.status().is_client_error() || !is_text {
        return response;
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    let text = to_bytes(body, MAX_MESSAGE_BYTES).await.unwrap_or_default();
    let reply = match str::from_utf8(&text) {
        Ok(message) if !message.is_empty() => reply(head.status, message),
        _ => reply(head.status, &reason(head.status).to_lowercase()),
    };
    (head, reply).into_response()
}

fn reply(status: StatusCode, message: &str) -> Response {
    let code = reason(status).to_uppercase().replace(' ', "_");
    (status, Json(json!({ "code": code, "message": message }))).into_response()
}

fn reason(status: StatusCode) -> &'static str {
    status.canonical_reason().unwrap_or_default()
}
