//! The scripts that `igo exec jobs` and `igo exec migrate` run.

mod command;
mod listing;

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use igo_core::{
    App, Result,
    anyhow::{Context, ensure},
};
use igo_db::Db;
use serde_json::json;

use self::command::{Action, Command, USAGE};
use crate::{Jobs, jobs::quiet_engine, store};

/// Selects the given jobs that are not running. Without this filter, Graphile Worker would also
/// change a job that has been running for four hours or more.
const NOT_RUNNING: &str =
    "array(select id from graphile_worker._private_jobs where id = any($1) and locked_at is null)";
const FAILED: &str = "select array(select id from graphile_worker._private_jobs \
                      where locked_at is null and attempts >= max_attempts)";

/// Like [`igo_db::migrate_script`], but it first installs the job queue's schema.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     igo_jobs::migrate_script("main", "migrations")
/// }
/// ```
#[track_caller]
pub fn migrate_script(name: &str, folder: impl AsRef<Path>) -> ExitCode {
    igo_db::__private::migrate_script_after(quiet_engine, store::install, name, folder.as_ref())
}

/// Runs a complete script that lists, shows, retries and cancels the jobs in the database `name`.
/// Return the result from `main`.
///
/// It opens only the database. Arguments that it does not know are refused, with exit code 2.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     igo_jobs::jobs_script("main")
/// }
/// ```
#[track_caller]
pub fn jobs_script(name: &str) -> ExitCode {
    let Command { action, is_json } = match Command::from_arguments() {
        Ok(Some(command)) => command,
        Ok(None) => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        Err(error) => {
            eprintln!("error: {error:#}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let open = async |app: &mut App| {
        let db = Db::open(app, name).await?;
        Jobs::open(app, &db).await.map(|_| db)
    };
    App::exec(open, async |db| match action {
        Action::List(filter) => {
            let jobs = listing::list(&db, &filter).await?;
            print(&if is_json { json!(jobs).to_string() } else { listing::table(&jobs, &filter) })
        }
        Action::Show(id) => {
            let job =
                listing::find(&db, id).await?.with_context(|| format!("there is no job {id}"))?;
            print(&if is_json { job.to_string() } else { format!("{job:#}") })
        }
        Action::Retry(ids) => retry(&db, &ids, is_json).await,
        Action::RetryFailed => {
            retry(&db, &db.query_one(FAILED, &[]).await?.get::<_, Vec<_>>(0), is_json).await
        }
        Action::Cancel(ids) => {
            change(&db, &format!("complete_jobs({NOT_RUNNING})"), "cancelled", &ids, is_json).await
        }
    })
}

async fn retry(db: &Db, ids: &[i64], is_json: bool) -> Result {
    let call = format!("reschedule_jobs({NOT_RUNNING}, run_at => now(), attempts => 0)");
    let outcome = change(db, &call, "retried", ids, is_json).await;
    outcome.and(store::announce(db, ids.len()).await)
}

/// Runs `call`, one of Graphile Worker's SQL functions, and prints what it changed. Then returns an
/// error if some of the jobs could not be changed.
async fn change(db: &Db, call: &str, verb: &str, ids: &[i64], is_json: bool) -> Result {
    let sql = format!("select id from graphile_worker.{call} order by id");
    let changed: Vec<i64> = db.query(&sql, &[&ids]).await?.iter().map(|row| row.get(0)).collect();
    let summary = format!("{} job(s) {verb}.", changed.len());
    print(&if is_json { json!({ verb: changed }).to_string() } else { summary })?;
    let left: Vec<_> = ids.iter().filter(|id| changed.binary_search(id).is_err()).collect();
    ensure!(
        left.is_empty(),
        "these jobs are running or do not exist, so were not {verb}: {left:?}"
    );
    Ok(())
}

/// Prints a line. A broken pipe is not an error, since a reader such as `head` may exit early.
fn print(text: &str) -> Result {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
