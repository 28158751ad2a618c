//! The [`Plugin`] trait, and the types in its methods.

mod context;
mod gauge;
mod interface;
mod layer;

pub use context::Context;
pub(crate) use context::Deadline;
pub use gauge::Gauge;
pub use interface::Plugin;
pub use layer::Layer;
