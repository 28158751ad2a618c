//! The libraries against real sockets, signals and servers.

mod cache;
mod db;
mod db_connect;
mod drain;
mod embedded;
mod half_close;
mod http2;
mod lateness;
mod limits;
mod log;
mod manager;
mod observe;
mod process;
mod providers;
mod reload;
mod server;
mod specimen;
mod stalls;
mod streams;
