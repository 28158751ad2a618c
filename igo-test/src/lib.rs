//! Starts an igo app in a test, with its own ports, database and cache.
//!
//! ```
//! use axum::{Router, routing::get};
//! use igo_core::{App, Result};
//! use igo_test::TestApp;
//!
//! async fn assemble(app: &mut App) -> Result {
//!     igo_http::Http::serve(app, Router::new().route("/", get(async || "hello")))
//! }
//!
//! # #[tokio::main] async fn main() -> Result {
//! // In a #[tokio::test]:
//! let app = TestApp::start(assemble).await?;
//! assert_eq!(app.get("/").await?.body(), "hello");
//! # Ok(()) }
//! ```

mod app;
mod client;
mod events;
mod process;
mod sandbox;

pub use ureq::http;

pub use crate::{
    app::{TestApp, config},
    events::{Event, EventStream},
};
