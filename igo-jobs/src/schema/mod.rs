//! Installs the queue: Graphile Worker's schema (the "engine's"), and what igo adds to it.
//!
//! The additions change nothing that the engine or an earlier igo uses. They are two tables, four
//! indexes and the functions in `sql/`, all named `igo_…`. A later release must give a changed
//! function a new name, since the release before it still calls the old one.
//!
//! igo keeps what else it knows of a job in the engine's column `flags`:
//!
//! | Key | Holds |
//! |---|---|
//! | `igo_claim` | a random number that marks the latest attempt |
//! | `igo_progress` | that attempt has saved new progress |
//! | `igo_hand_backs` | how often in a row the job was handed back without progress |
//! | `igo_cancelled` | an operator has cancelled the running job |
//! | `igo_failure` | `attempts` that had run when the job failed for good, and the time, `at` |
//! | `igo_key` | the job's key, which a later job may have taken |

mod driver;
mod engine;
mod indexes;
mod rights;

use std::time::Duration;

use igo_core::{
    App, Result,
    anyhow::{Context, ensure},
    async_trait,
};
use igo_db::{
    __private::{Installer, LockRetries, temporary_pool},
    Db, Isolation, Transaction,
};
use tokio::time::sleep;
use tracing::Instrument;

pub(crate) use self::rights::{MissingRights, Purpose};

/// How the log names the installation while it waits for a lock.
const PLACE: &str = "the job queue's installation";
const TURN_POLL_PERIOD: Duration = Duration::from_millis(100);

const TABLES_AND_FUNCTIONS: [&str; 6] = [
    include_str!("sql/tables.sql"),
    include_str!("sql/enqueue.sql"),
    include_str!("sql/claim.sql"),
    include_str!("sql/outcomes.sql"),
    include_str!("sql/unused_queues.sql"),
    include_str!("sql/finish.sql"),
];

pub(crate) struct QueueSchema;

#[async_trait]
impl Installer for QueueSchema {
    /// The engine logs each step of its installation.
    fn assemble(&self, app: &mut App) {
        app.quiet_log_target("graphile_worker_migrations");
    }

    /// Creates or updates the schema. Several replicas may do this at the same time.
    async fn install(&self, db: &Db) -> Result {
        // Without a parent, each statement would be a trace of its own.
        let span = tracing::debug_span!(target: "igo::span", "install job queue");
        let installed = install(db).instrument(span).await;
        installed.context("the job queue cannot be installed in the database")
    }
}

async fn install(db: &Db) -> Result {
    require_utf8(db).await?;
    rights::require_usage(db).await?;
    if has_tables(db).await? && indexes::missing(db).await?.is_empty() {
        return engine::migrate(db).await;
    }

    let turn = wait_for_turn(&temporary_pool(db)).await?;
    engine::prepare_empty_schema(db).await?;
    engine::migrate(db).await?;
    rights::require_ownership(db).await?;
    indexes::build_missing(db).await?;
    if !has_tables(db).await? {
        add_tables_and_functions(db).await?;
    }
    Ok(turn.rollback().await?)
}

/// Waits until nobody else is installing, and keeps them out until the transaction ends.
///
/// It polls, because an index that is being built waits for every running statement, and so also
/// for one that waits for this lock.
async fn wait_for_turn(db: &Db) -> Result<Transaction> {
    const TRY_LOCK: &str = "select pg_try_advisory_xact_lock(hashtext('igo job queue'))";
    loop {
        let mut turn = db.transaction_with(Isolation::ReadCommitted).await?;
        if turn.query_one(TRY_LOCK, &[]).await?.get(0) {
            turn.execute("set local idle_in_transaction_session_timeout = 0", &[]).await?;
            return Ok(turn);
        }
        turn.rollback().await?;
        sleep(TURN_POLL_PERIOD).await;
    }
}

/// The tables and the functions are added in one transaction, so one table stands for all.
async fn has_tables(db: &Db) -> Result<bool> {
    const EXISTS: &str = "select to_regclass('graphile_worker.igo_pauses') is not null";
    Ok(db.query_one(EXISTS, &[]).await?.get(0))
}

async fn add_tables_and_functions(db: &Db) -> Result {
    // A block is one statement, whatever it holds.
    let script = format!("do $script$ begin\n{}\nend $script$", TABLES_AND_FUNCTIONS.join("\n"));
    let mut retries = LockRetries::new(db);
    loop {
        let attempt = retries.attempt();
        let adding = async {
            let mut transaction = attempt.begin(db).await?;
            transaction.execute(&script, &[]).await?;
            transaction.commit().await
        };
        let Err(error) = retries.watch(&PLACE, adding).await else { return Ok(()) };
        if !error.code().is_some_and(|code| retries.is_retried(code.code())) {
            return Err(error.into());
        }
        retries.give_way(&PLACE).await?;
    }
}

/// In any other encoding, the database could reject a job's error message. `SQL_ASCII` passes, since
/// it accepts any bytes.
async fn require_utf8(db: &Db) -> Result {
    let row = db.query_one("select current_setting('server_encoding')", &[]).await?;
    let encoding: &str = row.get(0);
    ensure!(
        matches!(encoding, "UTF8" | "SQL_ASCII"),
        "its encoding must be UTF8, and is {encoding}"
    );
    Ok(())
}
