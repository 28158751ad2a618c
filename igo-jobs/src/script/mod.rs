//! The scripts that `igo exec jobs` and `igo exec migrate` run.

mod change;
mod command;
mod listing;
mod output;

use std::{path::Path, process::ExitCode};

use igo_core::{App, Result, anyhow::Context};
use igo_db::Db;
use serde_json::json;

use self::{
    command::{Action, Command, Format, USAGE},
    output::print,
};
use crate::{Jobs, store::QueueSchema};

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
    let open = async |app: &mut App| {
        let db = Db::open(app, name).await?;
        Jobs::open(app, &db).await?;
        Ok(db)
    };
    App::exec(open, async |db| run(&db, command).await)
}

async fn run(db: &Db, command: Command) -> Result {
    let Command { action, format } = command;
    match action {
        Action::List(filter) => {
            let jobs = listing::list(db, &filter).await?;
            match format {
                Format::Text => print(listing::table(&jobs, &filter)),
                Format::Json => print(json!(jobs)),
            }
        }
        Action::Show(id) => {
            let job =
                listing::find(db, id).await?.with_context(|| format!("there is no job {id}"))?;
            match format {
                Format::Text => print(format!("{job:#}")),
                Format::Json => print(job),
            }
        }
        Action::Retry(ids) => change::retry(db, &ids, format).await,
        Action::RetryFailed => change::retry_failed(db, format).await,
        Action::Cancel(ids) => change::cancel(db, &ids, format).await,
    }
}
