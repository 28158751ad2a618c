//! One command on the shared connection.

use std::{panic::Location, sync::Arc, time::Duration};

use igo_core::Result;
use redis::{Cmd, Value};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Caller, Sent, Shared, State, Status};
use crate::{Error, manager::Link};

/// How long the server must have been silent for a check that times out to replace the connection.
/// Short of that, the check has spent its time on connecting, or behind other commands.
const SUSPECT_SILENCE: Duration = Duration::from_millis(500);

/// A command in flight. It is listed in [`State::commands`] until this is dropped.
struct Command<'a> {
    shared: &'a Shared,
    key: usize,
    link: Arc<Link>,
    began: Instant,
}

/// A ping in flight. Dropping it replaces the connection if that is silent.
struct Ping<'a> {
    command: Command<'a>,
}

impl Shared {
    /// Runs one command, and never retries it.
    pub(crate) async fn run(&self, command: &Cmd, caller: Caller) -> Result<Value, Error> {
        // The clock is read before the lock is taken, since all commands contend for it.
        let now = Instant::now();
        let begun = self.try_begin(&mut self.state.lock(), caller, now);
        let running = match begun {
            Some(running) => running?,
            // This is rare, and the box keeps it out of every command's future.
            None => Box::pin(self.begin_once_connected(caller)).await?,
        };
        let deadline = running.began + self.settings.command_timeout;
        let Ok(answer) = timeout_at(deadline, running.link.send(command)).await else {
            return Err(self.unavailable(self.give_up_on(&running.link)));
        };
        match answer {
            Ok(Value::ServerError(refusal)) => {
                let refusal = refusal.into();
                self.reconnect_if_read_only(&refusal);
                Err(Error::Redis(refusal))
            }
            Ok(value) => Ok(value),
            Err(_) if self.closed.is_cancelled() => Err(Error::Closed { pool: self.label() }),
            Err(error) => {
                running.link.closed.cancel();
                self.stop_using(&running.link, Status::Connecting);
                Err(Error::Redis(error))
            }
        }
    }

    /// Pings the server. The connection is replaced if the ping fails, or if the check times out
    /// while the server is silent.
    pub(crate) async fn check(&self) -> Result {
        let ping = Ping { command: self.begin_once_connected(Location::caller()).await? };
        let link = &ping.command.link;
        // The close must not wait for a check of a server that hangs.
        let Some(answer) = self.closed.run_until_cancelled(link.ping()).await else {
            return Err(Error::Closed { pool: self.label() }.into());
        };
        if let Err(error) = answer {
            self.stop_using(link, Status::Connecting);
            return Err(Error::Redis(error).into());
        }
        Ok(())
    }

    /// Registers a command on the current link. Returns `None` if the command has to wait for a
    /// connection.
    fn try_begin(
        &self,
        state: &mut State,
        caller: Caller,
        began: Instant,
    ) -> Option<Result<Command<'_>, Error>> {
        match &state.status {
            Status::Up(link) => {
                let key = state.commands.insert(Sent { caller, at: began });
                Some(Ok(Command { shared: self, key, link: link.clone(), began }))
            }
            Status::Closed => {
                let error = Error::Closed { pool: self.label() };
                tracing::warn!(target: "igo", "{error} It was used at {}:{}.", caller.file(), caller.line());
                Some(Err(error))
            }
            Status::Down(reason) if !self.settings.required => {
                Some(Err(self.unavailable(reason.clone())))
            }
            Status::Down(_) | Status::Connecting => None,
        }
    }

    async fn begin_once_connected(&self, caller: Caller) -> Result<Command<'_>, Error> {
        let limit = self.settings.limits.acquire_timeout;
        let beginning = self.wait_until(|state| self.try_begin(state, caller, Instant::now()));
        match timeout(limit, beginning).await {
            Ok(begun) => begun,
            Err(_) => {
                let too_late = || format!("no connection could be made within {limit:?}");
                Err(self.unavailable(self.outage().unwrap_or_else(too_late)))
            }
        }
    }
}

impl Drop for Command<'_> {
    fn drop(&mut self) {
        self.shared.state.lock().commands.remove(self.key);
    }
}

impl Drop for Ping<'_> {
    fn drop(&mut self) {
        if self.command.link.silence.length() >= SUSPECT_SILENCE {
            self.command.shared.stop_using(&self.command.link, Status::Connecting);
        }
    }
}
