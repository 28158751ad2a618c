//! The lifecycle through the public API, on a paused clock.

mod listener;
mod plugin_api;
mod pool;
mod probe;
mod property;
mod sequence;
mod start_up;
mod work;
