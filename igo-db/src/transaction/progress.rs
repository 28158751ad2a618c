//! How a transaction runs cached statements, although a schema change can make them stale.
//!
//! A stale statement fails before it runs, but that failure aborts its transaction. So a cached
//! statement is sent only where the transaction can recover without losing anything:
//!
//! | Situation | If the statement is stale |
//! |---|---|
//! | The transaction has had no effect yet | The transaction begins again. |
//! | The statement has no columns, and only built-in types | The server plans it again by itself. |
//! | The statement only reads | The transaction returns to a savepoint, the guard. |
//!
//! Any other statement is prepared again first, which costs a second round trip. A guard would give
//! its write a transaction id of its own, and many of those slow a server down.
//!
//! `BEGIN` and the guard's commands cost no round trip, since they are sent with a statement.

use std::{fmt, mem, pin::Pin};

use futures_util::{TryStreamExt, future::join};
use tokio_postgres::{Error, SimpleQueryStream};

use super::Isolation;
use crate::{
    Params,
    session::{Cached, Effects, Outcome, Session, bind, is_stale, is_wrong_type},
};

const SET_GUARD: &str = "SAVEPOINT igo_guard";
const MOVE_GUARD: &str = "RELEASE igo_guard; SAVEPOINT igo_guard";
const RELEASE_GUARD: &str = "RELEASE igo_guard";
const RETURN_TO_GUARD: &str = "ROLLBACK TO igo_guard; RELEASE igo_guard";

/// What a transaction has done so far. Each flag changes when a command is sent, since the server
/// runs the command even if its future is then dropped.
#[derive(Debug)]
pub(super) struct Progress {
    begin: Begin,
    isolation: Option<Isolation>,
    /// Whether it may have written, locked a row, set something or taken a snapshot that it keeps.
    has_effects: bool,
    /// Whether the guard of the last statement has yet to be released.
    has_guard: bool,
    may_have_failed: bool,
    pub(super) changed_session: bool,
}

/// The answer to `BEGIN`.
enum Begin {
    Awaited(Pin<Box<SimpleQueryStream>>),
    Succeeded,
    Failed,
}

/// How a transaction gets over a stale statement.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Recovery {
    BeginAgain,
    Needless,
    Guard,
}

impl Progress {
    pub(super) fn begin(
        session: &mut Session,
        isolation: Option<Isolation>,
    ) -> Result<Self, Error> {
        let answer = session.begin(begin_command(isolation))?;
        Ok(Self {
            begin: Begin::Awaited(Box::pin(answer)),
            isolation,
            has_effects: false,
            has_guard: false,
            may_have_failed: false,
            changed_session: false,
        })
    }

    /// If so, nothing more may be sent, since each statement would commit by itself.
    pub(super) fn has_failed_to_begin(&self) -> bool {
        matches!(self.begin, Begin::Failed)
    }

    pub(super) async fn statement<T: Outcome>(
        &mut self,
        session: &mut Session,
        sql: &str,
        params: Params<'_>,
    ) -> Result<T, Error> {
        let may_have_failed = mem::replace(&mut self.may_have_failed, true);
        let had_effects = mem::replace(&mut self.has_effects, true);
        let mut outcome = None;
        // A change to the session could be anything, such as `ALTER TABLE` or `DEALLOCATE`.
        if !self.changed_session
            && let Some(cached) = self.look_up(session, sql).await?
        {
            outcome = self.run_cached(session, sql, params, cached, had_effects).await?;
        }
        let outcome = match outcome {
            Some(outcome) => outcome,
            None => {
                self.catch_up(session).await?;
                Box::pin(session.run_afresh(sql, params)).await?
            }
        };
        self.may_have_failed = may_have_failed;
        Ok(outcome)
    }

    /// Runs one of igo's own commands.
    pub(super) async fn command(&mut self, session: &mut Session, sql: &str) -> Result<(), Error> {
        let may_have_failed = mem::replace(&mut self.may_have_failed, true);
        self.has_effects = true;
        self.catch_up(session).await?;
        session.client.batch_execute(sql).await?;
        self.may_have_failed = may_have_failed;
        Ok(())
    }

    /// Sends `sql`, which rolls back to a savepoint, and returns the answer to come.
    pub(super) fn roll_back_part(
        &mut self,
        session: &mut Session,
        sql: &str,
    ) -> Result<SimpleQueryStream, Error> {
        // A guard is younger than the savepoint, and goes with it.
        self.has_guard = false;
        self.may_have_failed = true;
        session.send(sql)
    }

    pub(super) async fn commit(&mut self, session: &mut Session) -> Result<(), Error> {
        self.begin.wait().await?;
        // A bare COMMIT of a failed transaction would report success.
        session.end(if self.may_have_failed { "SELECT 1; COMMIT" } else { "COMMIT" }).await
    }

    pub(super) async fn rollback(&mut self, session: &mut Session) -> Result<(), Error> {
        self.begin.wait().await?;
        session.end("ROLLBACK").await
    }

    /// Returns the cached statement. The first time, this finds out its effects.
    async fn look_up(&mut self, session: &mut Session, sql: &str) -> Result<Option<Cached>, Error> {
        match session.cached(sql) {
            Some(Cached { effects: None, .. }) => {
                self.catch_up(session).await?;
                Box::pin(session.examine(sql)).await?;
                Ok(session.cached(sql))
            }
            cached => Ok(cached),
        }
    }

    /// Returns `None` if the statement has not run, and must be prepared again.
    async fn run_cached<T: Outcome>(
        &mut self,
        session: &mut Session,
        sql: &str,
        params: Params<'_>,
        cached: Cached,
        had_effects: bool,
    ) -> Result<Option<T>, Error> {
        let effects = cached.effects.unwrap_or(Effects::Any);
        let only_reads = effects == Effects::None;
        let recovery = if !had_effects {
            Recovery::BeginAgain
        } else if !cached.can_be_stale() {
            Recovery::Needless
        } else if only_reads {
            Recovery::Guard
        } else {
            return Ok(None);
        };
        if recovery == Recovery::Guard {
            self.begin.wait().await?;
            let had_guard = mem::replace(&mut self.has_guard, true);
            session.send(if had_guard { MOVE_GUARD } else { SET_GUARD })?;
        } else if had_effects || effects == Effects::Any {
            self.catch_up(session).await?;
        }

        // A statement that writes nothing need not wait for the answer to `BEGIN`, since it would
        // do no harm outside a transaction.
        let (begun, bound) =
            join(self.begin.wait(), bind(&session.client, &cached.statement, params)).await;
        begun?;
        match bound {
            Ok(rows) => {
                let outcome = T::collect(rows).await?;
                self.has_effects = had_effects || !only_reads || self.keeps_snapshot(session);
                Ok(Some(outcome))
            }
            Err(error) if is_stale(&error) => {
                session.forget(sql);
                match recovery {
                    // The client has found the wrong type, and sent nothing.
                    _ if is_wrong_type(&error) => {}
                    Recovery::BeginAgain => self.begin_again(session)?,
                    Recovery::Guard => {
                        self.has_guard = false;
                        session.send(RETURN_TO_GUARD)?;
                    }
                    Recovery::Needless => return Err(error),
                }
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// `ROLLBACK AND CHAIN` would lose the isolation level of a transaction that has failed.
    fn begin_again(&mut self, session: &mut Session) -> Result<(), Error> {
        let answer = session.begin(&format!("ROLLBACK; {}", begin_command(self.isolation)))?;
        self.begin = Begin::Awaited(Box::pin(answer));
        Ok(())
    }

    /// Makes the server ready for a statement that may write.
    async fn catch_up(&mut self, session: &Session) -> Result<(), Error> {
        self.begin.wait().await?;
        if mem::take(&mut self.has_guard) {
            // If this fails, it aborts the transaction, so the next statement fails too.
            session.send(RELEASE_GUARD)?;
        }
        Ok(())
    }

    fn keeps_snapshot(&self, session: &Session) -> bool {
        match self.isolation {
            Some(isolation) => isolation != Isolation::ReadCommitted,
            None => !session.is_read_committed_by_default(),
        }
    }
}

fn begin_command(isolation: Option<Isolation>) -> &'static str {
    match isolation {
        None => "BEGIN",
        Some(Isolation::ReadCommitted) => "BEGIN ISOLATION LEVEL READ COMMITTED",
        Some(Isolation::RepeatableRead) => "BEGIN ISOLATION LEVEL REPEATABLE READ",
        Some(Isolation::Serializable) => "BEGIN ISOLATION LEVEL SERIALIZABLE",
    }
}

impl Begin {
    /// Dropping the future loses nothing.
    async fn wait(&mut self) -> Result<(), Error> {
        while let Self::Awaited(answer) = self {
            match answer.try_next().await {
                Ok(Some(_)) => {}
                Ok(None) => *self = Self::Succeeded,
                Err(error) => {
                    *self = Self::Failed;
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Begin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Awaited(_) => "Awaited",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
        })
    }
}
