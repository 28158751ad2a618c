//! Runs files on the real database, part by part, and repeats a part that had to give way.

use std::slice;

use igo_core::Result;
use tokio_postgres::{Client, Error, types::Type};

use super::{
    failure::{Failure, Kept, Place, Refusal},
    history::History,
    script::{Block, Part, Script},
    statement::{self, RESET, Way},
};
use crate::{
    Db,
    error::explained,
    locks::{Attempt, LockRetries},
    session::{STOP_ON_DISCONNECT, last_value},
    sql::Statement,
};

pub(super) struct Runner<'a> {
    client: &'a Client,
    history: History,
    retries: LockRetries,
}

/// What one attempt runs.
#[derive(Clone, Copy)]
enum Work<'a> {
    Block(&'a Block<'a>),
    Alone(&'a Statement<'a>, Way),
    /// The script's last block, and its row in the history.
    Last(&'a Script<'a>),
}

impl<'a> Runner<'a> {
    pub(super) async fn new(db: &Db, client: &'a Client, history: History) -> Result<Self> {
        let retries = LockRetries::new(db);
        let backend = client.query_typed_one("SELECT pg_backend_pid()", &[]).await;
        retries.attempt().runs_in(backend.map_err(explained)?.get(0));
        Ok(Self { client, history, retries })
    }

    /// Runs the file and records it. After an error the connection must not be used again.
    pub(super) async fn apply(&mut self, script: &Script<'_>) -> Result<(), Failure> {
        let file = &script.file.name;
        let prepared = self.prepare_for(script).await;
        prepared.map_err(|error| Failure::refused(file, &error.into()))?;

        let mut kept = Kept::Nothing;
        for part in &script.parts {
            let work = match part {
                Part::Block(block) => Work::Block(block),
                Part::Alone(statement) => Work::Alone(statement, Way::of(statement)),
            };
            self.run(file, work, kept).await?;
            kept = part.last_line().map_or(kept, Kept::UpTo);
        }
        self.run(file, Work::Last(script), kept).await?;
        self.history.note_that_table_exists();
        Ok(())
    }

    async fn prepare_for(&mut self, script: &Script<'_>) -> Result<(), Error> {
        self.client.batch_execute(STOP_ON_DISCONNECT).await?;
        // From here on, a `lock_timeout` above zero is one that the file has set.
        if self.retries.attempt().lock_timeout().is_some()
            && self.own_lock_timeout().await?.is_some()
        {
            self.client.batch_execute("SET lock_timeout = 0").await?;
        }
        // A role that cannot record the file should fail before any of it is committed.
        if matches!(script.parts.first(), Some(Part::Alone(_))) {
            self.history.create_table(self.client).await?;
            self.history.note_that_table_exists();
        }
        Ok(())
    }

    /// Makes attempts until one succeeds. `kept` is what the file has committed before.
    async fn run(&mut self, file: &str, mut work: Work<'_>, kept: Kept) -> Result<(), Failure> {
        self.retries.start_over();
        let mut failure = loop {
            let Err(refusal) = self.attempt(file, work).await else { return Ok(()) };
            let failure = Failure::refused(file, &refusal);
            let other_way = work.other_way(&refusal.error);
            let is_retried = work.can_be_repeated()
                && refusal.error.code().is_some_and(|code| self.retries.is_retried(code.code()));
            if (other_way.is_none() && !is_retried) || self.undo(work).await.is_err() {
                break failure;
            }
            if let Some(other_way) = other_way {
                work = other_way;
                continue;
            }
            let place = Place { file, line: refusal.line() };
            if let Err(given_up) = self.retries.give_way(&place).await {
                break Failure::new(place, given_up.to_string());
            }
        };
        failure.kept = if work.can_be_repeated() { kept } else { Kept::PartOfStatement };
        Err(failure)
    }

    async fn attempt<'w>(&mut self, file: &str, work: Work<'w>) -> Result<(), Refusal<'w>> {
        let attempt = self.retries.attempt();
        match work {
            Work::Block(block) => {
                self.begin(file, block.begin, &attempt).await?;
                self.send_all(file, &block.statements, &attempt).await?;
                Ok(self.send_own(file, block.end.sql()).await?)
            }
            Work::Alone(statement, Way::InTransaction) => {
                self.begin(file, "BEGIN", &attempt).await?;
                self.send_all(file, work.statements(), &attempt).await?;
                self.send_own(file, "COMMIT").await.map_err(Refusal::of(statement))
            }
            Work::Alone(statement, Way::Bare) => self.send_bare(file, statement, &attempt).await,
            Work::Alone(statement, Way::Concurrently | Way::SelfCommitting) => {
                self.send(file, statement).await
            }
            Work::Last(script) => {
                self.begin(file, script.last.begin, &attempt).await?;
                self.send_all(file, &script.last.statements, &attempt).await?;
                self.record(script, &attempt).await?;
                Ok(self.send_own(file, "COMMIT").await?)
            }
        }
    }

    async fn begin(&mut self, file: &str, begin: &str, attempt: &Attempt) -> Result<(), Error> {
        let Some(limit) = attempt.lock_timeout() else {
            return self.client.batch_execute(begin).await;
        };
        let limit = self.own_lock_timeout().await?.unwrap_or(limit);
        self.send_own(file, &format!("{begin}; {}", attempt.opening(&limit))).await
    }

    /// Sends statements inside a transaction.
    async fn send_all<'w>(
        &mut self,
        file: &str,
        statements: &'w [Statement<'w>],
        attempt: &Attempt,
    ) -> Result<(), Refusal<'w>> {
        for statement in statements {
            self.send(file, statement).await?;
            // A dump begins with `SET lock_timeout = 0`, and may go on with a million inserts.
            if let Some(limit) = attempt.lock_timeout()
                && !statement.begins_with("insert")
                && self.own_lock_timeout().await?.is_none()
            {
                self.client.batch_execute(&format!("SET LOCAL lock_timeout = '{limit}'")).await?;
            }
        }
        Ok(())
    }

    /// Sends a statement that cannot be in a transaction, with the limit set for the whole session.
    async fn send_bare<'w>(
        &mut self,
        file: &str,
        statement: &'w Statement<'w>,
        attempt: &Attempt,
    ) -> Result<(), Refusal<'w>> {
        if attempt.has_met_autovacuum() {
            self.begin(file, "BEGIN", attempt).await?;
            self.client.batch_execute("COMMIT").await?;
        }
        let own_limit = self.own_lock_timeout().await?;
        let (Some(limit), None) = (attempt.lock_timeout(), own_limit) else {
            return self.send(file, statement).await;
        };
        self.client.batch_execute(&format!("SET lock_timeout = '{limit}'")).await?;
        let outcome = self.send(file, statement).await;
        let lifted = self.client.batch_execute("SET lock_timeout = 0").await;
        outcome?;
        Ok(lifted?)
    }

    async fn send<'w>(
        &mut self,
        file: &str,
        statement: &'w Statement<'w>,
    ) -> Result<(), Refusal<'w>> {
        let place = Place { file, line: Some(statement.line) };
        let sent = self.retries.watch(&place, statement::send(self.client, statement)).await;
        sent.map_err(Refusal::of(statement))?;
        if statement.begins_with_any(&["reset all", "discard all"]) {
            self.client.batch_execute(STOP_ON_DISCONNECT).await?;
        }
        Ok(())
    }

    /// Sends statements of igo's that may have to wait for a lock.
    async fn send_own(&mut self, file: &str, sql: &str) -> Result<(), Error> {
        self.retries.watch(&Place { file, line: None }, self.client.batch_execute(sql)).await
    }

    async fn record(&mut self, script: &Script<'_>, attempt: &Attempt) -> Result<(), Error> {
        let file = &script.file.name;
        // Deferred triggers must run under the settings that the file has made.
        self.send_own(file, "SET CONSTRAINTS ALL IMMEDIATE").await?;
        self.client.batch_execute(&format!("{RESET}; {STOP_ON_DISCONNECT}")).await?;
        if let Some(limit) = attempt.lock_timeout() {
            self.client.batch_execute(&format!("SET LOCAL lock_timeout = '{limit}'")).await?;
        }
        let recording = self.history.record(self.client, &script.file.migration);
        self.retries.watch(&Place { file, line: None }, recording).await
    }

    /// Takes back a failed attempt.
    async fn undo(&self, work: Work<'_>) -> Result<(), Error> {
        // If no transaction is open, the server only warns.
        self.client.batch_execute("ROLLBACK").await?;

        // A rollback does not take back a `PREPARE`.
        const PREPARED: &str = "SELECT format('DEALLOCATE %I', name) \
                                FROM pg_catalog.pg_prepared_statements WHERE statement = $1";
        for statement in
            work.statements().iter().filter(|statement| statement.begins_with("prepare"))
        {
            for row in self.client.query_typed(PREPARED, &[(&statement.text, Type::TEXT)]).await? {
                self.client.batch_execute(row.get(0)).await?;
            }
        }
        Ok(())
    }

    /// The session's `lock_timeout`, unless that is zero.
    async fn own_lock_timeout(&self) -> Result<Option<String>, Error> {
        let answers = self.client.simple_query("SHOW lock_timeout").await?;
        Ok(last_value(&answers).filter(|value| *value != "0").map(str::to_owned))
    }
}

impl<'a> Work<'a> {
    fn can_be_repeated(self) -> bool {
        !matches!(self, Self::Alone(_, Way::Concurrently | Way::SelfCommitting))
    }

    /// The same work in another way, if `error` is the server's refusal of this one.
    fn other_way(self, error: &Error) -> Option<Self> {
        let Self::Alone(statement, way) = self else { return None };
        Some(Self::Alone(statement, way.after(error)?))
    }

    fn statements(self) -> &'a [Statement<'a>] {
        match self {
            Self::Block(block) => &block.statements,
            Self::Alone(statement, _) => slice::from_ref(statement),
            Self::Last(script) => &script.last.statements,
        }
    }
}
