//! The one connection that all plain commands share, and the task that keeps it open.

use std::{future::pending, panic::Location, pin::pin, sync::Arc, time::Duration};

use igo_core::{__private::PoolInternals, InFlight, Result, pool::Pool};
use parking_lot::Mutex;
use redis::{Cmd, RedisError, ServerErrorKind, Value};
use slab::Slab;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    manager::{Link, Manager},
    settings::Settings,
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// The state shared by a cache's handles, its plugin and its reconnect task.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    /// Lends the connections of `Cache::connection`.
    pub(crate) pool: Pool<Manager>,
    state: Mutex<State>,
    /// Wakes whoever waits for the status to change.
    changed: Notify,
    closed: CancellationToken,
}

struct State {
    status: Status,
    commands: Slab<(&'static Location<'static>, Instant)>,
}

enum Status {
    /// Connected. A link that has been replaced stays open until its last command has ended.
    Up(Arc<Link>),
    /// There is no link yet, but the server is not known to be down.
    Connecting,
    Down(String),
    Closed,
}

/// One command in flight. It is registered so that the shutdown log can name its caller.
struct Command<'a> {
    shared: &'a Shared,
    key: usize,
    link: Arc<Link>,
}

impl Shared {
    pub(crate) fn new(settings: Settings, pool: Pool<Manager>) -> Arc<Self> {
        let state = Mutex::new(State { status: Status::Connecting, commands: Slab::new() });
        let (changed, closed) = Default::default();
        Arc::new(Self { settings, pool, state, changed, closed })
    }

    /// Records the outcome of the first connection attempt, and starts the task that reconnects
    /// from then on.
    pub(crate) fn keep_connected(self: &Arc<Self>, first: Result<Link>) {
        let (shared, first) = (self.clone(), self.publish(first));
        let keeping = async move {
            let (mut link, mut wait) = (first, Duration::ZERO);
            loop {
                if let Some(link) = link {
                    let since = Instant::now();
                    shared.until_replacement_needed(link).await;
                    wait = if since.elapsed() < LONGEST_RETRY { wait } else { Duration::ZERO };
                }
                sleep(wait).await;
                wait = (2 * wait).clamp(FIRST_RETRY, LONGEST_RETRY);
                link = shared.publish(shared.pool.manager().connect_standalone().await);
            }
        };
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(keeping));
    }

    /// Resolves when `link` has broken, has been replaced or has reached `max_lifetime`. In the
    /// last case it stays in use until a new link is connected.
    async fn until_replacement_needed(&self, link: Arc<Link>) {
        let lifetime = self.settings.limits.max_lifetime;
        let old =
            async { if lifetime.is_zero() { pending().await } else { sleep(lifetime).await } };
        let replaced = self.wait_until(|state| (!state.status.is(&link)).then_some(()));
        tokio::select! {
            () = link.closed.cancelled() => self.replace(&link, Status::Connecting),
            () = replaced => {}
            () = old => {}
        }
    }

    fn publish(&self, outcome: Result<Link>) -> Option<Arc<Link>> {
        let mut state = self.state.lock();
        let status = match (outcome, &state.status) {
            (Err(_), Status::Up(old)) if !old.closed.is_cancelled() => return None,
            (Err(error), _) => Status::Down(format!("{error:#}")),
            (Ok(link), _) => Status::Up(Arc::new(link)),
        };
        self.change(&mut state, status);
        state.status.link().cloned()
    }

    /// Stops using `link` and sets `status`, unless a newer link has already replaced it.
    fn replace(&self, link: &Arc<Link>, status: Status) {
        let mut state = self.state.lock();
        if state.status.is(link) {
            self.change(&mut state, status);
        }
    }

    fn change(&self, state: &mut State, status: Status) {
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

    async fn wait_until<T>(&self, mut found: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = pin!(self.changed.notified());
            if let Some(found) = found(&mut self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }

    /// Runs one command, and never retries it.
    pub(crate) async fn run(&self, command: &Cmd, caller: Caller) -> Result<Value, Error> {
        let mut now = Instant::now();
        let begun = self.begin(&mut self.state.lock(), caller, now);
        let running = match begun {
            Some(running) => running?,
            None => {
                let running = Box::pin(self.begin_later(caller)).await?;
                now = Instant::now();
                running
            }
        };
        let (mut redis, limit) = (running.link.redis.clone(), self.settings.command_timeout);
        match timeout_at(now + limit, redis.send_packed_command(command)).await {
            Ok(Ok(Value::ServerError(refusal))) => {
                let refusal = refusal.into();
                self.reconnect_if_read_only(&refusal);
                Err(Error::Redis(refusal))
            }
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) if self.closed.is_cancelled() => Err(Error::Closed { pool: self.label() }),
            Ok(Err(error)) => {
                running.link.closed.cancel();
                self.replace(&running.link, Status::Connecting);
                Err(Error::Redis(error))
            }
            Err(_) => {
                let reason = format!("no answer within {limit:?}");
                self.replace(&running.link, Status::Down(reason.clone()));
                Err(Error::Unavailable { pool: self.label(), reason })
            }
        }
    }

    /// Registers a command on the current link. Returns `None` if the command has to wait for a
    /// connection.
    fn begin(&self, state: &mut State, caller: Caller, now: Instant) -> Begun<'_> {
        match &state.status {
            Status::Up(link) => {
                let (link, key) = (link.clone(), state.commands.insert((caller, now)));
                Some(Ok(Command { shared: self, key, link }))
            }
            Status::Closed => {
                let (error, line) = (Error::Closed { pool: self.label() }, caller.line());
                tracing::warn!(target: "igo", "{error} It was used at {}:{line}.", caller.file());
                Some(Err(error))
            }
            Status::Down(reason) if !self.settings.required => {
                Some(Err(Error::Unavailable { pool: self.label(), reason: reason.clone() }))
            }
            Status::Down(_) | Status::Connecting => None,
        }
    }

    async fn begin_later(&self, caller: Caller) -> Result<Command<'_>, Error> {
        let limit = self.settings.limits.acquire_timeout;
        let begun = self.wait_until(|state| self.begin(state, caller, Instant::now()));
        timeout(limit, begun).await.unwrap_or_else(|_| {
            let late = || format!("no connection could be made within {limit:?}");
            Err(Error::Unavailable {
                pool: self.label(),
                reason: self.outage().unwrap_or_else(late),
            })
        })
    }

    /// Pings the server. The connection is replaced if the ping fails, or if this future is dropped
    /// during the ping because the check has timed out.
    pub(crate) async fn check(&self) -> Result {
        struct ReplaceOnDrop<'a>(Option<Command<'a>>);

        impl Drop for ReplaceOnDrop<'_> {
            fn drop(&mut self) {
                if let Some(Command { shared, link, .. }) = &self.0 {
                    shared.replace(link, Status::Connecting);
                }
            }
        }

        let running = self.begin_later(Location::caller()).await?;
        let (link, mut guard) = (running.link.clone(), ReplaceOnDrop(Some(running)));
        link.ping().await.map_err(Error::Redis)?;
        guard.0 = None;
        Ok(())
    }

    /// Reconnects if `error` is READONLY. That error is the only sign that clients get when their
    /// server has become a replica.
    pub(crate) fn reconnect_if_read_only(&self, error: &RedisError) {
        let is_read_only = error.kind() == ServerErrorKind::ReadOnly.into();
        if is_read_only && self.pool.retire_connections("the server is read-only") {
            let mut state = self.state.lock();
            if state.status.link().is_some() {
                self.change(&mut state, Status::Connecting);
            }
        }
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
        let describe = |(_, (caller, since)): (usize, &(Caller, Instant))| {
            InFlight::new("command", since.elapsed()).at(caller)
        };
        self.state.lock().commands.iter().map(describe).collect()
    }

    /// Refuses every later command. The connection closes when those in flight have ended.
    pub(crate) fn close(&self) {
        self.change(&mut self.state.lock(), Status::Closed);
        self.closed.cancel();
    }

    pub(crate) fn label(&self) -> String {
        self.pool.label().to_owned()
    }
}

pub(crate) type Caller = &'static Location<'static>;
type Begun<'a> = Option<Result<Command<'a>, Error>>;

impl Status {
    fn link(&self) -> Option<&Arc<Link>> {
        match self {
            Self::Up(link) => Some(link),
            _ => None,
        }
    }

    fn is(&self, link: &Arc<Link>) -> bool {
        self.link().is_some_and(|current| Arc::ptr_eq(current, link))
    }
}

impl Drop for Command<'_> {
    fn drop(&mut self) {
        self.shared.state.lock().commands.remove(self.key);
    }
}
