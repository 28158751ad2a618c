//! Readiness, liveness and health.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use hyper::{
    Method, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
};
use serde_json::{Value, json};

use crate::{connection::ServerState, settings::Settings};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Probe {
    Ready,
    Live,
    Health,
}

impl Probe {
    #[inline]
    pub(crate) fn at(settings: &Settings, method: &Method, path: &str) -> Option<Self> {
        let probe = match path {
            _ if path == settings.ready_path => Self::Ready,
            _ if path == settings.live_path => Self::Live,
            _ if path == settings.health_path => Self::Health,
            _ => return None,
        };
        // OPTIONS is what HAProxy's check sends by default.
        let is_probe_method = matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS);
        (is_probe_method && !path.is_empty()).then_some(probe)
    }

    pub(crate) async fn answer(self, server: Arc<ServerState>) -> Response<Bytes> {
        let app = &server.app;
        match self {
            Self::Ready => json_reply(app.is_ready(), &json!({ "stage": app.stage() })),
            Self::Live => json_reply(true, &json!({ "stage": app.stage() })),
            Self::Health => check_plugins(&server).await,
        }
    }
}

async fn check_plugins(server: &ServerState) -> Response<Bytes> {
    let app = &server.app;
    let verdict = |is_healthy| if is_healthy { "ok" } else { "failing" };
    let mut checks = BTreeMap::new();
    let mut is_healthy = true;
    for (plugin, outcome) in app.check(server.settings.health_timeout).await {
        if let Err(error) = &outcome {
            // The cause is logged but not returned, since anybody may call this endpoint.
            tracing::warn!(target: "igo", "the check of {plugin} failed: {error:#}");
            is_healthy = false;
        }
        checks.insert(plugin, verdict(outcome.is_ok()));
    }
    let body = json!({ "status": verdict(is_healthy), "stage": app.stage(), "checks": checks });
    json_reply(is_healthy, &body)
}

fn json_reply(is_healthy: bool, body: &Value) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from(body.to_string()));
    *response.status_mut() =
        if is_healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
