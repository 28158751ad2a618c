//! Runs Graphile Worker's own migrations.

use graphile_worker_database::Schema;
use graphile_worker_migrations::MigrateError;
use igo_core::Result;
use igo_db::{__private::LockRetries, Db};

use super::{PLACE, driver};

/// The engine commits and records each of its steps, so a second attempt goes on with the step that
/// had to give way.
pub(super) async fn migrate(db: &Db) -> Result {
    let mut retries = LockRetries::new(db);
    loop {
        let database = driver::database(db, retries.attempt());
        let migrating = graphile_worker_migrations::migrate(database, Schema::default());
        match retries.watch(&PLACE, migrating).await {
            Ok(()) => return Ok(()),
            Err(MigrateError::SqlError(error))
                if error.code().is_some_and(|code| retries.is_retried(code)) => {}
            Err(error) => return Err(error.into()),
        }
        retries.give_way(&PLACE).await?;
    }
}

/// Adds the engine's history to a schema that exists without one. The engine would first try to
/// create the schema, which needs a right on the whole database even if the schema exists.
pub(super) async fn prepare_empty_schema(db: &Db) -> Result {
    const IS_EMPTY: &str = "select to_regnamespace('graphile_worker') is not null
                            and to_regclass('graphile_worker.migrations') is null";
    const HISTORY: &str = "create table graphile_worker.migrations (
        id integer primary key,
        ts timestamptz not null default now(),
        breaking boolean not null default false
    )";
    if db.query_one(IS_EMPTY, &[]).await?.get(0) {
        db.execute(HISTORY, &[]).await?;
    }
    Ok(())
}
