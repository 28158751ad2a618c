//! An app's entry point and its current stage.

use serde::Serialize;

/// The entry point that started an [`App`](crate::App).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// [`App::run`](crate::App::run)
    Run,
    /// [`App::exec`](crate::App::exec)
    Exec,
    /// [`App::start`](crate::App::start)
    Start,
    /// [`App::configure`](crate::App::configure)
    Configure,
}

impl Mode {
    /// Whether listeners and workers start.
    pub fn is_service(self) -> bool {
        matches!(self, Self::Run | Self::Start)
    }
}

/// Where an app is in its life. It only moves forward, and may skip a stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Assembly and the plugins' `start`.
    Starting,
    /// In service.
    Ready,
    /// A shutdown has begun. Everything is still served.
    Delaying,
    /// No new work is taken, and the work in flight is finishing.
    Draining,
    /// The drain is over: the hook runs, then the plugins close.
    Closing,
    /// Every plugin is closed.
    Stopped,
}

impl Stage {
    pub(crate) const ALL: [Self; 6] =
        [Self::Starting, Self::Ready, Self::Delaying, Self::Draining, Self::Closing, Self::Stopped];
}
