//! The lifecycle through the public API, on a paused clock.

mod pool;
mod probe;
mod property;
mod sequence;
mod start_up;
mod work;
