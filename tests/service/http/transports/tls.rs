//! The main server, under TLS.

#[path = "drain.rs"]
mod drain;
#[path = "half_close.rs"]
mod half_close;
#[path = "http2.rs"]
mod http2;
#[path = "stalls.rs"]
mod stalls;
#[path = "streams.rs"]
mod streams;

use crate::fixtures::secure_settings as settings;

const PLUGIN: &str = "http";
