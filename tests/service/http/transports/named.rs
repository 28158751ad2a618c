//! A named server, which inherits what the tests set under `http`.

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

const PLUGIN: &str = "http_internal";

fn settings() -> igo_core::Config {
    crate::fixtures::settings().set("http.servers.internal.port", 0)
}
