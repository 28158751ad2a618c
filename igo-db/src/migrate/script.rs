//! Checks and runs one pending migration file.

use std::pin::pin;

use bytes::Bytes;
use futures_util::SinkExt;
use igo_core::{
    Result,
    anyhow::{anyhow, bail, ensure},
};
use tokio_postgres::{Client, Error, error::ErrorPosition};

use super::{folder::File, history::History};
use crate::error::explain;
use crate::sql::{self, Statement};

const MARKER: &str = "-- no-transaction";
/// Resets the session state that a file may have changed, but keeps the migration lock.
const RESET: &str = "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *; \
                     DEALLOCATE ALL; DISCARD TEMP; DISCARD SEQUENCES";
/// Checks the deferred constraints as a commit would, and then defers them again, as they would be
/// in a new transaction.
const CHECK_DEFERRED: &str = "DO $$ DECLARE name text; BEGIN \
    FOR name IN SELECT format('%s.%I', connamespace::regnamespace, conname) \
        FROM pg_catalog.pg_constraint WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE') LOOP \
    EXECUTE format('SET CONSTRAINTS %1$s IMMEDIATE; SET CONSTRAINTS %1$s DEFERRED', name); \
    END LOOP; END $$";
/// The commands that PostgreSQL refuses inside a transaction, in addition to those that use
/// `concurrently`.
const NEVER_IN_TRANSACTION: &str = "vacuum, create database, drop database, alter system, discard all, \
    create tablespace, drop tablespace, reindex database, reindex schema, reindex system";

pub(super) struct Script<'a> {
    pub(super) file: &'a File,
    statements: Vec<Statement<'a>>,
    is_atomic: bool,
}

/// What a statement does to the transaction.
#[derive(Clone, Copy, PartialEq)]
enum Control {
    Begin,
    Commit,
    Abandon,
}

impl<'a> Script<'a> {
    /// Splits the file into statements. Returns an error if the file cannot run as it is written.
    pub(super) fn parse(file: &'a File) -> Result<Self> {
        let parse = || {
            ensure!(!file.sql().contains('\0'), "it has a NUL character: save it as UTF-8");
            let first = file.sql().trim_start().lines().next().and_then(|it| it.strip_prefix("--"));
            let is_atomic = first.is_none_or(|comment| comment.trim() != "no-transaction");
            let script = Self { file, statements: sql::split(file.sql())?, is_atomic };
            script.check().map(|()| script)
        };
        parse().map_err(|error| error.context(file.name.clone()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    fn check(&self) -> Result {
        if !self.is_atomic {
            let last = self.statements.iter().rfind(|statement| control(statement).is_some());
            if let Some(open) = last.filter(|last| control(last) == Some(Control::Begin)) {
                bail!("line {}: this transaction is never committed", open.line);
            }
            return Ok(());
        }
        let is_refused = |statement: &&Statement<'_>| {
            NEVER_IN_TRANSACTION.split(", ").any(|command| statement.begins_with(command))
                || statement.has("concurrently") && !statement.begins_with("refresh")
                || control(statement) == Some(Control::Abandon)
        };
        match self.statements.iter().find(is_refused) {
            Some(Statement { line, .. }) => {
                bail!(
                    "line {line} cannot run in the file's transaction: begin the file with `{MARKER}`"
                )
            }
            None => Ok(()),
        }
    }

    /// Runs the file and records it. After an error the connection must not be used again.
    pub(super) async fn apply(&self, client: &Client, history: &mut History) -> Result {
        // The line of the last committed statement. The work up to there stays if the rest fails.
        let mut kept = None;
        let applying = async {
            if self.is_atomic {
                // The file's own BEGIN may name an isolation level.
                let own = self.statements.first().filter(|it| control(it) == Some(Control::Begin));
                client
                    .batch_execute(own.map_or("BEGIN", |own| own.text))
                    .await
                    .map_err(explain_without_line)?;
            } else {
                history.create(client).await.map_err(explain_without_line)?;
            }
            for (index, statement) in self.statements.iter().enumerate() {
                let outcome = self.run(client, index).await;
                let is_committed = outcome.map_err(|error| explain_with_line(statement, &error))?;
                kept = Some(statement.line).filter(|_| is_committed).or(kept);
            }
            let finish = async {
                if self.is_atomic {
                    // Deferred triggers must run under the settings that the file has made.
                    client.batch_execute("SET CONSTRAINTS ALL IMMEDIATE").await?;
                }
                client.batch_execute(RESET).await?;
                history.record(client, &self.file.migration).await?;
                if self.is_atomic { client.batch_execute("COMMIT").await } else { Ok(()) }
            };
            finish.await.map_err(explain_without_line)
        };
        let (outcome, name) = (applying.await, &self.file.name);
        outcome.map_err(|cause| match kept {
            Some(line) => anyhow!("{name}: {cause}; what it committed up to line {line} stays"),
            None => anyhow!("{name}: {cause}"),
        })
    }

    /// Runs one statement, and returns whether it may have been committed.
    ///
    /// If the file runs in a transaction, its own `BEGIN` and `COMMIT` statements are merged into
    /// that transaction, so that the file is applied completely or not at all. The exception is a
    /// commit that the rest of the file depends on.
    async fn run(&self, client: &Client, index: usize) -> Result<bool, Error> {
        let statement = &self.statements[index];
        match (control(statement).filter(|_| self.is_atomic), statement.data) {
            (Some(Control::Commit), _) if self.must_commit_at(index) => {
                return client.batch_execute("COMMIT; BEGIN").await.map(|()| true);
            }
            (Some(Control::Commit), _) => client.batch_execute(CHECK_DEFERRED).await?,
            (Some(_), _) => {}
            (None, Some(rows)) => {
                let mut copy = pin!(client.copy_in(statement.text).await?);
                for chunk in rows.as_bytes().chunks(1 << 16) {
                    copy.send(Bytes::copy_from_slice(chunk)).await?;
                }
                copy.finish().await?;
            }
            (None, None) => client.batch_execute(statement.text).await?,
        }
        Ok(!self.is_atomic)
    }

    /// Whether the rest of the file would fail, or do something else, without the commit at `index`.
    fn must_commit_at(&self, index: usize) -> bool {
        let (before, after) = self.statements.split_at(index);
        let block =
            before.rsplit(|it| control(it) == Some(Control::Commit)).next().unwrap_or(before);
        let ends_with_it = |it: &Statement<'_>| {
            it.begins_with("set local") && !it.text.contains("_timeout") || it.has("on commit")
        };
        // PostgreSQL does not allow a new enum value to be used until it has been committed.
        let additions =
            before.iter().filter(|it| it.begins_with("alter type") && it.has("add value"));
        let values: Vec<_> =
            additions.filter_map(|addition| addition.text.split('\'').nth(1)).collect();
        let uses_a_value = |it: &Statement<'_>| {
            let mut quoted =
                it.text.split('\'').skip(1).step_by(2).flat_map(|it| it.split(['{', ',', '}']));
            quoted.any(|text| values.contains(&text)) || it.data.is_some() && !values.is_empty()
        };
        let mut later = after.iter().filter(|it| control(it).is_none());
        let is_scoped = block.iter().any(ends_with_it);
        later.any(|it| is_scoped || it.begins_with("set transaction") || uses_a_value(it))
    }
}

fn control(statement: &Statement<'_>) -> Option<Control> {
    let is = |phrases: [&str; 2]| phrases.iter().any(|phrase| statement.begins_with(phrase));
    if is(["begin", "start transaction"]) {
        Some(Control::Begin)
    } else if is(["prepare transaction", "commit prepared"]) {
        Some(Control::Abandon)
    } else if is(["commit", "end"]) {
        Some(Control::Commit)
    } else {
        (is(["rollback", "abort"]) && !statement.has("to")).then_some(Control::Abandon)
    }
}

/// Formats the error of one of the file's statements, with its line number.
fn explain_with_line(statement: &Statement<'_>, error: &Error) -> String {
    let before = match error.as_db_error().and_then(|refusal| refusal.position()) {
        Some(ErrorPosition::Original(position)) => *position as usize,
        _ => 0,
    };
    let line = statement.line + statement.text.chars().take(before).filter(|c| *c == '\n').count();
    format!("line {line}: {}", explain(error))
}

fn explain_without_line(error: Error) -> String {
    explain(&error)
}
