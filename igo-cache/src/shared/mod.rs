//! The one connection that all plain commands share.

mod command;
mod reconnect;

use std::{panic::Location, pin::pin, sync::Arc};

use igo_core::{InFlight, pool::Pool};
use parking_lot::Mutex;
use slab::Slab;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    flights::Flights,
    manager::{Link, Manager, Misconfigured},
    settings::Settings,
};

pub(crate) type Caller = &'static Location<'static>;

/// The state shared by a cache's handles, its plugin and its reconnect task.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    /// Lends the connections of `Cache::connection`.
    pub(crate) pool: Pool<Manager>,
    pub(crate) flights: Flights,
    state: Mutex<State>,
    /// Wakes whoever waits for the status to change.
    changed: Notify,
    closed: CancellationToken,
}

struct State {
    status: Status,
    /// The commands in flight, so that the shutdown log can name their callers.
    commands: Slab<Sent>,
}

struct Sent {
    caller: Caller,
    at: Instant,
}

enum Status {
    /// Connected. A link that has been replaced stays open until its last command has ended.
    Up(Arc<Link>),
    /// There is no link yet, but the server is not known to be down.
    Connecting,
    Down(String),
    Closed,
}

impl Shared {
    pub(crate) fn new(settings: Settings, pool: Pool<Manager>) -> Arc<Self> {
        let state = Mutex::new(State { status: Status::Connecting, commands: Slab::new() });
        Arc::new(Self {
            settings,
            pool,
            flights: Flights::default(),
            state,
            changed: Notify::new(),
            closed: CancellationToken::new(),
        })
    }

    /// Stops using `link` and sets `status`, unless a newer link has already replaced it.
    fn stop_using(&self, link: &Arc<Link>, status: Status) {
        let mut state = self.state.lock();
        if state.status.uses(link) {
            self.set_status(&mut state, status);
        }
    }

    /// Stops using a link that has not answered within `command_timeout`, and returns that reason.
    fn give_up_on(&self, link: &Arc<Link>) -> String {
        let reason = format!("no answer within {:?}", self.settings.command_timeout);
        self.stop_using(link, Status::Down(reason.clone()));
        reason
    }

    /// Sets the status, unless the cache has closed. It logs the start and the end of an outage.
    fn set_status(&self, state: &mut State, status: Status) {
        let label = self.pool.label();
        match (&state.status, &status) {
            (Status::Closed, _) => return,
            (Status::Up(_) | Status::Connecting, Status::Down(reason)) => {
                tracing::warn!(target: "igo", "{label} is unavailable: {reason}");
            }
            (Status::Down(_), Status::Up(_)) => tracing::info!(target: "igo", "{label} is back"),
            _ => {}
        }
        state.status = status;
        self.changed.notify_waiters();
    }

    /// Calls `find` now and after each change of the status, until it returns a value.
    async fn wait_until<T>(&self, mut find: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = pin!(self.changed.notified());
            if let Some(found) = find(&mut self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }

    /// Whether the app can go on although an attempt to connect has failed with `cause`.
    pub(crate) fn tolerates(&self, cause: &igo_core::Error) -> bool {
        !self.settings.required && !cause.is::<Misconfigured>()
    }

    /// Why the server cannot be reached, if that is known.
    pub(crate) fn outage(&self) -> Option<String> {
        match &self.state.lock().status {
            Status::Down(reason) => Some(reason.clone()),
            _ => None,
        }
    }

    pub(crate) fn is_up(&self) -> bool {
        self.state.lock().status.link().is_some()
    }

    pub(crate) fn commands(&self) -> Vec<InFlight> {
        let state = self.state.lock();
        let describe = |sent: &Sent| InFlight::new("command", sent.at.elapsed()).at(sent.caller);
        state.commands.iter().map(|(_, sent)| describe(sent)).collect()
    }

    /// Refuses every later command. The connection closes when those in flight have ended.
    pub(crate) fn close(&self) {
        self.set_status(&mut self.state.lock(), Status::Closed);
        self.closed.cancel();
    }

    pub(crate) fn label(&self) -> String {
        self.pool.label().to_owned()
    }

    pub(crate) fn unavailable(&self, reason: String) -> Error {
        Error::Unavailable { pool: self.label(), reason }
    }
}

impl Status {
    fn link(&self) -> Option<&Arc<Link>> {
        match self {
            Self::Up(link) => Some(link),
            _ => None,
        }
    }

    fn uses(&self, link: &Arc<Link>) -> bool {
        self.link().is_some_and(|current| Arc::ptr_eq(current, link))
    }
}
