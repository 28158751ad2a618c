//! The context that is passed to a plugin's steps.

use std::{fmt::Display, time::Duration};

use tokio::time::Instant;

use crate::{Event, Handle, InFlight, Listener, Phase, Result};

/// The context for one step of one plugin.
#[derive(Debug, Clone)]
pub struct Context {
    pub(crate) app: Handle,
    pub(crate) plugin: String,
    pub(crate) deadline: Option<Instant>,
}

impl Context {
    /// Returns the app's handle, with its stage, its events and all plugins' `check` and
    /// `in_flight`.
    pub fn app(&self) -> &Handle {
        &self.app
    }

    /// Returns the time at which this step's future is dropped, or `None` in `start`, which has no
    /// deadline.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// How long a drain should keep idle connections open for one more request.
    ///
    /// A reload has no delay in which a proxy could stop using them, so there this is
    /// `reload.linger`. In any other shutdown it is zero.
    pub fn linger(&self) -> Duration {
        if self.app.is_reloading() { self.app.0.policy().linger } else { Duration::ZERO }
    }

    /// Adds a message from this plugin to the shutdown's events. Does nothing before a shutdown.
    pub fn emit(&self, phase: Phase, message: impl Display) {
        let (plugin, message) = (self.plugin.clone(), message.to_string());
        self.app.0.journal().emit(Event::Note { phase, plugin, message });
    }

    /// Records that `item` will not finish in the drain, and goes back to a queue for another
    /// replica. The log and the report name it, and the shutdown still counts as clean.
    #[doc(hidden)]
    pub fn hand_back(&self, item: InFlight) {
        let item = InFlight { owner: self.plugin.clone(), ..item };
        self.app.0.journal().emit(Event::HandedBack { item });
    }

    /// Opens this plugin's TCP listener, or takes the one inherited from systemd or in a reload.
    pub fn listen(&self, host: &str, port: u16) -> Result<Listener> {
        Ok(Listener::new(self.app.clone(), self.app.0.listeners().open(&self.plugin, host, port)?))
    }
}
