//! The libraries against real sockets, signals and servers.

mod cache;
mod db;
mod db_connect;
mod db_statements;
mod declarations;
mod drain;
mod embedded;
mod half_close;
mod http2;
mod lateness;
mod limits;
mod log;
mod manager;
mod migrations;
mod observe;
mod other_pools;
mod outages;
mod process;
mod providers;
mod reload;
mod server;
mod specimen;
mod stalls;
mod streams;
mod subscriptions;
