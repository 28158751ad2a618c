//! Listening sockets that survive a reload, and that close without resetting a client.

mod accept;
mod registry;
mod syn_filter;

pub use accept::Listener;
pub(crate) use registry::{Inherited, Listeners, Listening};
