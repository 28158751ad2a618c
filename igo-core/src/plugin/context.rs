//! The context that is passed to a plugin's steps.

use std::{fmt::Display, future::pending, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{Event, Handle, InFlight, Listener, Phase, Result};

/// The context for one step of one plugin.
#[derive(Debug, Clone)]
pub struct Context {
    app: Handle,
    plugin: String,
    deadline: Deadline,
}

/// When a step's future is dropped.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Deadline {
    Never,
    At(Instant),
    /// At this time, unless a crash shortens the drain.
    InDrain(Instant),
}

impl Context {
    pub(crate) fn new(app: Handle, plugin: &str, deadline: Deadline) -> Self {
        Self { app, plugin: plugin.to_owned(), deadline }
    }

    /// Returns the app's handle, with its stage, its events and all plugins' `check` and
    /// `in_flight`.
    pub fn app(&self) -> &Handle {
        &self.app
    }

    /// Returns the time at which this step's future is dropped, or `None` in `start`, which has no
    /// deadline.
    ///
    /// A crash during the drain brings the deadline of `begin_drain` and `drain` forward. To act
    /// shortly before it, wait for [`deadline_is_within`](Self::deadline_is_within).
    pub fn deadline(&self) -> Option<Instant> {
        match self.deadline {
            Deadline::Never => None,
            Deadline::At(deadline) => Some(deadline),
            Deadline::InDrain(planned) => Some(self.app.life.drain_deadline(planned)),
        }
    }

    /// Resolves once no more than `margin` is left until the [deadline](Self::deadline), also if a
    /// crash has moved it. In `start` it never resolves.
    ///
    /// A `drain` waits for its work until then, and uses the margin to
    /// [hand back](Self::hand_back) the rest.
    pub async fn deadline_is_within(&self, margin: Duration) {
        match self.deadline {
            Deadline::Never => pending().await,
            Deadline::At(deadline) => {
                let left = deadline.duration_since(Instant::now());
                sleep(left.saturating_sub(margin)).await;
            }
            Deadline::InDrain(planned) => self.app.life.drain_ends_within(planned, margin).await,
        }
    }

    /// How long a drain should keep idle connections open for one more request.
    ///
    /// A reload has no delay in which a proxy could stop using them, so there this is
    /// `reload.linger`. In any other shutdown it is zero.
    pub fn linger(&self) -> Duration {
        if self.app.is_reloading() { self.app.life.policy().linger } else { Duration::ZERO }
    }

    /// Adds a message from this plugin to the shutdown's events. Does nothing before a shutdown.
    pub fn emit(&self, phase: Phase, message: impl Display) {
        let note = Event::Note { phase, plugin: self.plugin.clone(), message: message.to_string() };
        self.app.life.journal().emit(note);
    }

    /// Records that `item` will not finish in the drain, and goes back to its queue for another
    /// replica. Does nothing before a shutdown.
    ///
    /// The log and [`Report::handed_back`](crate::Report::handed_back) name the item, and the
    /// shutdown still counts as clean. Returning the item to its queue is the plugin's own work. If
    /// that fails, return an error from `drain`.
    pub fn hand_back(&self, item: InFlight) {
        let item = InFlight { owner: self.plugin.clone(), ..item };
        self.app.life.journal().emit(Event::HandedBack { item });
    }

    /// Opens this plugin's TCP listener, or takes the one inherited from systemd or in a reload.
    pub fn listen(&self, host: &str, port: u16) -> Result<Listener> {
        let listening = self.app.life.listeners().open(&self.plugin, host, port)?;
        Ok(Listener::new(self.app.clone(), listening))
    }
}
