//! igo-http: its servers, their connections and the admin port.

mod accept_queue;
mod admin_port;
mod blocked_runtime;
mod certificates;
mod endings;
mod failed_responses;
mod grpc;
mod limits;
mod many_streams;
mod named_servers;
mod parking;
mod probes;
mod request_log;
mod server;
mod tls;
mod transports;
