//! The scripts that `igo exec jobs` and `igo exec migrate` run.

mod command;
mod output;
mod table;
mod text;

use std::{path::Path, process::ExitCode};

use igo_core::{
    App, Result,
    anyhow::{Context, ensure},
};
use igo_db::Db;
use serde_json::json;

use self::command::{Action, Command, Format, Scope, USAGE};
use crate::{Filter, Jobs, schema::QueueSchema};

/// Like [`igo_db::migrate_script`], but it first installs the job queue's schema.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     igo_jobs::migrate_script("main", "migrations")
/// }
/// ```
#[track_caller]
pub fn migrate_script(name: &str, folder: impl AsRef<Path>) -> ExitCode {
    igo_db::__private::migrate_script_with(Some(&QueueSchema), name, folder.as_ref())
}

/// Runs a complete script that shows, pauses, retries and cancels the jobs in the database `name`.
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
    let command = match Command::from_arguments() {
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
    let only_reads = command.action.only_reads();
    let open = async |app: &mut App| {
        let db = Db::open(app, name).await?;
        if only_reads { Jobs::open_to_read(app, &db).await } else { Jobs::open(app, &db).await }
    };
    App::exec(open, async |jobs| run(&jobs, command).await)
}

async fn run(jobs: &Jobs, Command { action, format }: Command) -> Result {
    const NOT_CANCELLED: &str = "these jobs are running or do not exist, so were not cancelled";
    const NOT_RETRIED: &str = "these jobs are running or do not exist, or another job has their \
                               key, so were not retried";
    match action {
        Action::Status => {
            let status = jobs.status().await?;
            format.print(&status, || text::status(&status))
        }
        Action::List(filter) => {
            let listed = jobs.list(&filter).await?;
            format.print(&listed, || text::list(&listed, &filter))
        }
        Action::Show(id) => {
            let job = jobs.show(id).await?.with_context(|| format!("there is no job {id}"))?;
            format.print(&job, || format!("{job:#}"))
        }
        Action::Pause(scope) => {
            match scope {
                Scope::All => jobs.pause_all().await?,
                Scope::Named(name) => pause_by_name(jobs, &name).await?,
            }
            print_pauses(jobs, format).await
        }
        Action::Resume(scope) => {
            match scope {
                Scope::All => jobs.resume_all().await?,
                Scope::Named(name) => jobs.resume(&name).await?,
            }
            print_pauses(jobs, format).await
        }
        Action::Retry(filter) => {
            let retried = jobs.retry(&filter).await?;
            print_changed(format, "retried", &retried)?;
            require_all_ids(&filter, &retried, NOT_RETRIED)
        }
        Action::Cancel(filter) => {
            let cancelled = jobs.cancel(&filter).await?;
            print_changed(format, "cancelled", &cancelled)?;
            require_all_ids(&filter, &cancelled, NOT_CANCELLED)
        }
        Action::CancelRunning(filter) => {
            let cancelled = jobs.cancel_running(&filter).await?;
            print_changed(format, "cancelled", &cancelled)?;
            require_all_ids(&filter, &cancelled, "these jobs do not exist")
        }
    }
}

/// An unknown name is paused all the same, since the release that has it may be yet to come.
async fn pause_by_name(jobs: &Jobs, name: &str) -> Result {
    jobs.pause(name).await?;
    if !jobs.knows(name).await? {
        eprintln!("warning: the queue knows no job named {name:?} yet. `status` lists the names.");
    }
    Ok(())
}

async fn print_pauses(jobs: &Jobs, format: Format) -> Result {
    let pauses = jobs.pauses().await?;
    format.print(&pauses, || text::pauses(&pauses))
}

fn print_changed(format: Format, verb: &str, ids: &[i64]) -> Result {
    format.print(&json!({ verb: ids }), || format!("{} job(s) {verb}.", ids.len()))
}

/// Fails if the operator has named a job that is not among the sorted `changed`.
fn require_all_ids(filter: &Filter, changed: &[i64], complaint: &str) -> Result {
    let named = filter.ids.iter().flatten();
    let unchanged: Vec<_> = named.filter(|id| changed.binary_search(id).is_err()).collect();
    ensure!(unchanged.is_empty(), "{complaint}: {unchanged:?}");
    Ok(())
}
