//! An HTTP server for igo that loses no request at a shutdown.
//!
//! It serves an axum `Router`, a tonic service or any other tower service over HTTP/1.1 and HTTP/2,
//! with or without TLS. Even a client that never retries loses no request, and an idle connection
//! delays the exit by 2 s at most. Handlers need no shutdown code, not even for event streams and
//! [WebSockets](WebSocketUpgrade).
//!
//! ```
//! use igo_core::{App, Config};
//! use igo_http::{Http, axum::{Router, routing::get}};
//!
//! # #[tokio::main] async fn main() -> igo_core::Result {
//! let routes = Router::new().route("/", get(async || "hello"));
//! let config = Config::default().set("http.port", 0);
//! let (app, ()) = App::start(config, async |app| Http::serve(app, routes)).await?;
//! println!("listening on {:?}", app.local_addr("http"));
//! assert!(app.shutdown().await.is_clean());
//! # Ok(()) }
//! ```

mod admin;
mod connection;
mod exchange;
mod extract;
mod grpc;
#[cfg(feature = "grpc")]
mod grpc_health;
mod guard;
mod observe;
mod plugin;
mod probes;
mod server;
mod settings;
mod tcp;
mod throttle;
#[cfg_attr(not(feature = "tls"), path = "tls/off.rs")]
mod tls;
mod websocket;

pub use axum;
pub use hyper;
#[cfg(feature = "metrics")]
pub use igo_telemetry::metrics;
#[cfg(feature = "otel")]
pub use igo_telemetry::propagate_trace;
#[cfg(feature = "tls")]
pub use rustls;
pub use tower;

#[cfg(feature = "tls")]
pub use crate::extract::PeerCertificates;
#[cfg(feature = "grpc")]
pub use crate::grpc_health::grpc_health;
pub use crate::{
    exchange::{HttpService, OnDrain, RecordRoute, RequestId},
    extract::{Draining, Peer},
    guard::{DrainGuard, Guarded},
    observe::observe,
    plugin::Http,
    websocket::{WebSocket, WebSocketUpgrade},
};
