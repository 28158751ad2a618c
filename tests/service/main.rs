//! The libraries against real sockets, signals and servers.

mod cache;
mod db;
mod db_connect;
mod drain;
mod embedded;
mod http2;
mod observe;
mod process;
mod reload;
mod server;
mod specimen;
mod streams;
