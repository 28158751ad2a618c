//! Plugins that others write: the manual's examples, and pools from other crates.

mod bb8_managers;
mod line_protocol;
mod shout;
mod sqlx_pool;
