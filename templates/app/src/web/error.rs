//! How a request fails. The reply is JSON, such as `{"code": "NOT_FOUND", "message": "..."}`.

use axum::{
    Json,
    extract::rejection::JsonRejection,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    /// 404
    NotFound,
    /// 409, with a message for the client.
    Conflict(String),
    /// 422, with a message for the client.
    Invalid(String),
    /// 500. The cause goes only to the log.
    Internal(anyhow::Error),
    /// 503, when trying again later may help. The cause goes only to the log.
    Unavailable(anyhow::Error),
}

/// To pass up an error of any other type, write `.context("what failed")?` with `anyhow::Context`.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

impl From<JsonRejection> for Error {
    fn from(rejection: JsonRejection) -> Self {
        Self::Invalid(rejection.body_text())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if let Self::Internal(cause) | Self::Unavailable(cause) = &self {
            tracing::error!("a request failed: {cause:#}");
        }
        let (status, message) = match &self {
            Self::NotFound => (StatusCode::NOT_FOUND, "there is nothing here"),
            Self::Conflict(message) => (StatusCode::CONFLICT, message.as_str()),
            Self::Invalid(message) => (StatusCode::UNPROCESSABLE_ENTITY, message.as_str()),
            Self::Internal(_) => (StatusCode::INTERNAL_SERVER_ERROR, "something went wrong"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "try again later"),
        };
        let reason = status.canonical_reason().unwrap_or_default();
        let code = reason.to_uppercase().replace(' ', "_");
        (status, Json(json!({ "code": code, "message": message }))).into_response()
    }
}
