//! The order in which plugins close.

/// The order of closing: what uses a resource closes before the resource.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Layer {
    /// Servers, clients and whatever else uses the layers below.
    Service,
    /// Databases.
    Database,
    /// Caches.
    Cache,
    /// Plugins that observe the others, and so close last.
    Telemetry,
}
