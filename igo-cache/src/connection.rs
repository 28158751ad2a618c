//! A borrowed connection, and the tracking that decides whether it can be reused.

use std::{fmt, sync::Arc};

use igo_core::pool::Pooled;
use redis::{Arg, Cmd, Pipeline, RedisError, RedisFuture, Value, aio::ConnectionLike};
use tokio_util::sync::DropGuard;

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
/// # async fn next_job(cache: igo_cache::Cache) -> Result<(), igo_cache::Error> {
/// use igo_cache::redis::AsyncCommands;
///
/// let job: Option<(String, String)> = cache.connection().await?.blpop("jobs", 2.0).await?;
/// # Ok(()) }
/// ```
pub struct Connection {
    pooled: Option<Pooled<Manager>>,
    cache: Arc<Shared>,
    leftover: LeftoverState,
}

/// The state that the commands so far may have left on the connection.
#[derive(Debug, Default)]
struct LeftoverState {
    unanswered: bool,
    in_multi: bool,
    watching: bool,
    /// Whether `MULTI` or `WATCH` was ever used. If a command is also unanswered, it is unknown
    /// whether the transaction has ended.
    transacted: bool,
    changed_for_good: bool,
}

impl LeftoverState {
    /// Records a command that is about to be sent, and returns whether it may block on the server.
    fn note(&mut self, command: &Cmd) -> bool {
        let Some(Arg::Simple(name)) = command.args_iter().next() else { return false };
        let is =
            |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
        let ended = is(&["EXEC", "DISCARD"]) && self.in_multi;
        self.watching =
            is(&["WATCH"]) || self.watching && !ended && (self.in_multi || !is(&["UNWATCH"]));
        self.in_multi = is(&["MULTI"]) || self.in_multi && !ended;
        self.transacted |= self.in_multi || self.watching;
        self.changed_for_good |=
            is(&["SELECT", "AUTH", "HELLO", "RESET", "CLIENT", "MONITOR", "QUIT"])
                || is(&["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"]);
        is(&["BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BLMPOP", "BZPOPMIN", "BZPOPMAX", "BZMPOP"])
            || is(&["XREAD", "XREADGROUP", "WAIT", "WAITAOF"])
    }
}

impl Connection {
    pub(crate) fn new(pooled: Pooled<Manager>, cache: Arc<Shared>) -> Self {
        Self { pooled: Some(pooled), cache, leftover: LeftoverState::default() }
    }

    /// Passes the server's error replies to the cache, since they may show that the server has
    /// become a replica.
    fn report(&self, answers: Result<&[Value], &RedisError>) {
        let refusals: Vec<RedisError> = match answers {
            Ok(answers) => Vec::from_iter(answers.iter().filter_map(|answer| match answer {
                Value::ServerError(refusal) => Some(refusal.clone().into()),
                _ => None,
            })),
            Err(error) => {
                let refusals = error.clone().into_server_errors().unwrap_or_default();
                refusals.iter().map(|(_, refusal)| refusal.clone().into()).collect()
            }
        };
        refusals.iter().for_each(|refusal| self.cache.reconnect_if_read_only(refusal));
    }

    async fn send<T>(&mut self, blocks: bool, send: impl AsyncFnOnce(&mut Link) -> T) -> T {
        let link = &mut **self.pooled.as_mut().expect("present until the drop");
        let hang_up = blocks.then(|| link.closed.clone().drop_guard());
        // A command whose future was dropped may never have been sent, so the answer to a later
        // command does not clear this flag.
        let earlier = std::mem::replace(&mut self.leftover.unanswered, true);
        let answer = send(link).await;
        self.leftover.unanswered = earlier;
        hang_up.map(DropGuard::disarm);
        answer
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            let blocks = self.leftover.note(command);
            let send = async |link: &mut Link| link.redis.send_packed_command(command).await;
            let answer = self.send(blocks, send).await;
            self.report(answer.as_ref().map(std::slice::from_ref));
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
            let blocks =
                pipeline.cmd_iter().filter(|command| self.leftover.note(command)).count() > 0;
            let send = async |link: &mut Link| {
                link.redis.send_packed_commands(pipeline, offset, count).await
            };
            let answer = self.send(blocks, send).await;
            self.report(answer.as_deref());
            // An atomic pipeline ends with an EXEC, which clears WATCH but is not in `cmd_iter`.
            self.leftover.watching &= !pipeline.is_transaction();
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
        let LeftoverState { unanswered, in_multi, watching, transacted, changed_for_good } =
            self.leftover;
        if in_multi || watching || changed_for_good || unanswered && transacted {
            link.closed.cancel();
        } else if unanswered {
            link.return_after(|link| Box::pin(async { link.ping().await.is_ok() }));
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.pooled).finish()
    }
}
