//! The libraries against real sockets, signals and servers, with a folder for each crate or promise.

mod architecture;
mod cache;
mod db;
mod fixtures;
mod http;
mod jobs;
mod lifecycle;
mod migrations;
mod plugins;
mod reload;
mod settings;
mod telemetry;
