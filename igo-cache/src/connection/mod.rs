//! A borrowed connection.

mod leftover;

use std::{fmt, mem, slice, sync::Arc};

use igo_core::pool::Pooled;
use redis::{Cmd, Pipeline, RedisError, RedisFuture, Value, aio::ConnectionLike};

use self::leftover::{Effect, Fate, Leftover};
use crate::{
    manager::{Link, Manager},
    shared::Shared,
};

/// A borrowed connection, for the commands of [`redis::AsyncCommands`], pipelines and scripts.
///
/// It cannot be cloned, so no copy can remain in use after it has returned to the pool. It is
/// closed instead of being returned if it is left in a transaction or a subscription, or has
/// changed its database or user.
///
/// Dropping the future of a blocking command such as `BLPOP` closes the connection at once, so that
/// the server cannot hand it a value that nobody would read. Borrow another one to go on.
///
/// ```no_run
/// # async fn next_task(cache: igo_cache::Cache) -> Result<(), igo_cache::Error> {
/// use igo_cache::redis::AsyncCommands;
///
/// let task: Option<(String, String)> = cache.connection().await?.blpop("tasks", 2.0).await?;
/// # Ok(()) }
/// ```
pub struct Connection {
    pooled: Option<Pooled<Manager>>,
    cache: Arc<Shared>,
    leftover: Leftover,
}

impl Connection {
    pub(crate) fn new(pooled: Pooled<Manager>, cache: Arc<Shared>) -> Self {
        Self { pooled: Some(pooled), cache, leftover: Leftover::default() }
    }

    /// Passes the server's error replies to the cache, since they may show that the server has
    /// become a replica.
    fn report_refusals(&self, answers: Result<&[Value], &RedisError>) {
        match answers {
            Ok(answers) => {
                for answer in answers {
                    if let Value::ServerError(refusal) = answer {
                        self.cache.reconnect_if_read_only(&refusal.clone().into());
                    }
                }
            }
            Err(error) => {
                let refusals = error.clone().into_server_errors().unwrap_or_default();
                for (_, refusal) in refusals.iter() {
                    self.cache.reconnect_if_read_only(&refusal.clone().into());
                }
            }
        }
    }

    /// Notes what a command is about to leave on the connection, and returns whether it may block.
    fn note(&mut self, command: &Cmd) -> bool {
        let effect = Effect::of(command);
        self.leftover.note(effect);
        effect == Effect::MayBlock
    }

    /// Calls `send` and waits for the answer. If `may_block`, dropping this future closes the
    /// connection.
    async fn send<T>(&mut self, may_block: bool, send: impl AsyncFnOnce(&mut Link) -> T) -> T {
        let link = &mut **self.pooled.as_mut().expect("present until the drop");
        let hang_up = may_block.then(|| link.closed.clone().drop_guard());
        // A command whose future was dropped may never have been sent, so the answer to a later
        // command does not clear this flag.
        let was_unanswered = mem::replace(&mut self.leftover.unanswered, true);
        let answer = send(link).await;
        self.leftover.unanswered = was_unanswered;
        if let Some(hang_up) = hang_up {
            hang_up.disarm();
        }
        answer
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            let may_block = self.note(command);
            let send = async |link: &mut Link| link.redis.send_packed_command(command).await;
            let answer = self.send(may_block, send).await;
            self.report_refusals(answer.as_ref().map(slice::from_ref));
            answer
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(async move {
            let mut may_block = false;
            for command in pipeline.cmd_iter() {
                may_block |= self.note(command);
            }
            let send = async |link: &mut Link| {
                link.redis.send_packed_commands(pipeline, offset, count).await
            };
            let answer = self.send(may_block, send).await;
            self.report_refusals(answer.as_deref());
            // An atomic pipeline ends with an EXEC, which clears WATCH but is not in `cmd_iter`.
            if pipeline.is_transaction() {
                self.leftover.watching = false;
            }
            answer
        })
    }

    fn get_db(&self) -> i64 {
        self.pooled.as_ref().map_or(0, |link| link.redis.get_db())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(link) = self.pooled.take() else { return };
        match self.leftover.fate() {
            Fate::Reuse => drop(link),
            Fate::ReuseOnceItAnswers => {
                link.return_after(|link| Box::pin(async { link.ping().await.is_ok() }));
            }
            Fate::Close => link.closed.cancel(),
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.pooled).finish()
    }
}
