//! One command on the shared connection.

use std::{panic::Location, sync::Arc};

use igo_core::Result;
use redis::{Cmd, Value};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Caller, Sent, Shared, State, Status};
use crate::{Error, manager::Link};

/// A command in flight. It is listed in [`State::commands`] until this is dropped.
struct Command<'a> {
    shared: &'a Shared,
    key: usize,
    link: Arc<Link>,
    began: Instant,
}

/// A ping in flight. Dropping it before the answer replaces the connection.
struct Ping<'a> {
    command: Command<'a>,
    is_answered: bool,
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
        let mut redis = running.link.redis.clone();
        let limit = self.settings.command_timeout;
        let Ok(answer) =
            timeout_at(running.began + limit, redis.send_packed_command(command)).await
        else {
            let reason = format!("no answer within {limit:?}");
            self.stop_using(&running.link, Status::Down(reason.clone()));
            return Err(self.unavailable(reason));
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

    /// Pings the server. The connection is replaced if the ping fails, or if this future is dropped
    /// during the ping because the check has timed out.
    pub(crate) async fn check(&self) -> Result {
        let command = self.begin_once_connected(Location::caller()).await?;
        let mut ping = Ping { command, is_answered: false };
        ping.command.link.ping().await.map_err(Error::Redis)?;
        ping.is_answered = true;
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
        if !self.is_answered {
            self.command.shared.stop_using(&self.command.link, Status::Connecting);
        }
    }
}
