//! Runs files on the temporary database, so that nothing outside of it changes.
//!
//! Roles, databases and tablespaces belong to the whole server. A statement that is about them is
//! left out, or rolled back as soon as the server's counters show that it was.

use igo_core::{Result, anyhow::ensure};
use tokio_postgres::{Client, Error, error::SqlState};

use super::{
    activity::CatalogChanges,
    finding::{Finding, Kind, Remark, Weight},
    judge::Judge,
};
use crate::{
    error::explained,
    migrate::{
        failure::{Failure, Refusal},
        history::History,
        script::{Block, End, Part, Script},
        statement::{RESET, Way, send},
    },
    session::{STOP_ON_DISCONNECT, last_value},
    sql::Statement,
};

/// The kinds of object that belong to the whole server.
const SERVER_WIDE: [&str; 7] =
    ["role", "user", "group", "database", "tablespace", "subscription", "system"];
/// These refer to the transaction itself, and so cannot be inside a savepoint of igo's.
const ABOUT_TRANSACTION: [&str; 4] = ["set transaction", "savepoint", "release", "rollback"];
/// The server's functions that look up a role. Its code for a missing role also stands for others.
const ROLE_LOOKUPS: [&str; 2] = ["get_role_oid", "get_rolespec_tuple"];

pub(super) struct Trial<'a> {
    client: &'a Client,
    history: History,
    /// There is none while the earlier files are applied.
    judge: Option<Judge>,
    has_left_out_statements: bool,
}

impl<'a> Trial<'a> {
    pub(super) async fn new(client: &'a Client) -> Result<Self> {
        client.batch_execute(STOP_ON_DISCONNECT).await.map_err(explained)?;
        let answers = client.simple_query("SHOW track_counts").await.map_err(explained)?;
        ensure!(last_value(&answers) == Some("on"), "the server's track_counts must be on");
        let history = History::read(client).await?;
        Ok(Self { client, history, judge: None, has_left_out_statements: false })
    }

    /// From here on, what exists is what the previous release uses.
    pub(super) async fn begin_judging(&mut self) -> Result {
        self.judge = Some(Judge::new(self.client).await.map_err(explained)?);
        Ok(())
    }

    pub(super) async fn apply(&mut self, script: &Script<'_>) -> Result<(), Failure> {
        self.run(script).await.map_err(|refusal| Failure::refused(&script.file.name, &refusal))
    }

    /// What has been found since the last call, all of which is about `script`.
    pub(super) fn take_findings(&mut self, script: &Script<'_>) -> Vec<Finding> {
        let Some(judge) = &mut self.judge else { return Vec::new() };
        let mut findings = Vec::new();
        for (line, mut remark) in judge.take_remarks() {
            if remark.weight == Weight::Fails && script.allowed.contains(&remark.kind.to_string()) {
                remark.weight = Weight::Accepted;
            }
            findings.push(Finding { remark, file: script.file.name.clone(), line });
        }
        findings.sort_by_key(|finding| finding.line);
        findings
    }

    async fn run<'s>(&mut self, script: &'s Script<'s>) -> Result<(), Refusal<'s>> {
        for part in &script.parts {
            match part {
                Part::Block(block) => self.run_block(block).await?,
                Part::Alone(statement) => self.run_alone(statement).await?,
            }
        }
        self.run_block(&script.last).await?;
        self.client.batch_execute(&format!("{RESET}; {STOP_ON_DISCONNECT}")).await?;
        self.history.record(self.client, &script.file.migration).await?;
        self.history.note_that_table_exists();
        Ok(())
    }

    async fn run_block<'s>(&mut self, block: &'s Block<'s>) -> Result<(), Refusal<'s>> {
        self.client.batch_execute(block.begin).await?;
        for statement in &block.statements {
            self.run_in_transaction(statement).await.map_err(Refusal::of(statement))?;
        }
        // A prepared transaction would keep the database from being dropped.
        let is_rolled_back = matches!(&block.end, End::Abandon(end) if !end.begins_with("prepare"));
        if is_rolled_back {
            self.roll_back().await?
        } else {
            self.commit().await?
        }
        Ok(())
    }

    async fn run_alone<'s>(&mut self, statement: &'s Statement<'s>) -> Result<(), Refusal<'s>> {
        let mut way = Way::of(statement);
        if way == Way::InTransaction {
            self.client.batch_execute("BEGIN").await?;
            let Err(error) = self.run_in_transaction(statement).await else {
                return self.commit().await.map_err(Refusal::of(statement));
            };
            self.roll_back().await?;
            way = way.after(&error).ok_or_else(|| Refusal::of(statement)(error))?;
        }
        self.run_outside_transaction(statement, way).await.map_err(Refusal::of(statement))
    }

    async fn run_in_transaction(&mut self, statement: &Statement<'_>) -> Result<(), Error> {
        if is_server_wide(statement) {
            self.leave_out(statement);
            return Ok(());
        }
        if statement.begins_with_any(&ABOUT_TRANSACTION) {
            send(self.client, statement).await?;
            if let Some(judge) = &mut self.judge
                && statement.begins_with("rollback")
            {
                judge.look_again(self.client, statement.line).await?;
            }
            return Ok(());
        }
        // A query of igo's would rule out a later `SET TRANSACTION`, and a `SET` needs none.
        if statement.begins_with("set") {
            return self.send_unless_about_missing_role(statement).await;
        }

        if let Some(judge) = &mut self.judge {
            judge.before_statement(self.client).await?;
        }
        let before = CatalogChanges::so_far(self.client).await?;
        self.client.batch_execute("SAVEPOINT igo_statement").await?;
        self.send_unless_about_missing_role(statement).await?;
        let after = CatalogChanges::so_far(self.client).await?;
        if after.of_server > before.of_server {
            self.client.batch_execute("ROLLBACK TO igo_statement").await?;
            self.leave_out(statement);
        }
        self.client.batch_execute("RELEASE igo_statement").await?;

        let Some(judge) = &mut self.judge else { return Ok(()) };
        let has_changed_catalog = after.of_database > before.of_database;
        judge.after_statement(self.client, statement.line, has_changed_catalog).await
    }

    /// A role may be missing because the statement that creates it has been left out.
    async fn send_unless_about_missing_role(
        &mut self,
        statement: &Statement<'_>,
    ) -> Result<(), Error> {
        if !self.has_left_out_statements {
            return send(self.client, statement).await;
        }
        self.client.batch_execute("SAVEPOINT igo_role").await?;
        match send(self.client, statement).await {
            Ok(()) => {}
            Err(error) if is_about_missing_role(statement, &error) => {
                self.client.batch_execute("ROLLBACK TO igo_role").await?;
                self.leave_out(statement);
            }
            Err(error) => return Err(error),
        }
        self.client.batch_execute("RELEASE igo_role").await
    }

    async fn run_outside_transaction(
        &mut self,
        statement: &Statement<'_>,
        way: Way,
    ) -> Result<(), Error> {
        if is_server_wide(statement) {
            self.leave_out(statement);
            return Ok(());
        }
        if statement.has("prepared") {
            return Ok(());
        }
        let Some(judge) = &mut self.judge else { return send(self.client, statement).await };
        judge.before_statement(self.client).await?;
        send(self.client, statement).await?;
        judge.after_statement_without_transaction(self.client, statement.line, way).await
    }

    async fn commit(&mut self) -> Result<(), Error> {
        self.client.batch_execute("COMMIT").await?;
        if let Some(judge) = &mut self.judge {
            judge.after_commit();
        }
        Ok(())
    }

    async fn roll_back(&mut self) -> Result<(), Error> {
        self.client.batch_execute("ROLLBACK").await?;
        match &mut self.judge {
            Some(judge) => judge.after_rollback(self.client).await,
            None => Ok(()),
        }
    }

    fn leave_out(&mut self, statement: &Statement<'_>) {
        self.has_left_out_statements = true;
        if let Some(judge) = &mut self.judge {
            let summary = "This statement is about roles or about the whole server, which the check \
                           must not change, so it was not checked.";
            let advice = "If it also changes tables, make that a statement of its own.";
            judge.remark(statement.line, Remark::note(Kind::Breaks, summary.to_owned(), advice));
        }
    }
}

/// Some of these cannot be rolled back, and others would fail since the real server has the object.
fn is_server_wide(statement: &Statement<'_>) -> bool {
    let is_about = |kind| {
        let mut verbs = ["create", "alter", "drop"].into_iter();
        verbs.any(|verb| statement.begins_with(&format!("{verb} {kind}")))
    };
    SERVER_WIDE.into_iter().any(is_about) && !statement.has("user mapping")
}

fn is_about_missing_role(statement: &Statement<'_>, error: &Error) -> bool {
    let Some(error) = error.as_db_error() else { return false };
    let is_from_lookup = error.routine().is_some_and(|routine| ROLE_LOOKUPS.contains(&routine));
    let sets_role = statement.has("role") || statement.has("authorization");
    match *error.code() {
        SqlState::UNDEFINED_OBJECT => is_from_lookup,
        SqlState::INVALID_PARAMETER_VALUE => statement.begins_with("set") && sets_role,
        _ => false,
    }
}
