//! The script that `igo exec migrate` runs.

use std::{env, path::Path, process::ExitCode};

use igo_core::{App, Result, anyhow::Context};

use super::{folder, history::History, pending};
use crate::Db;

const USAGE: &str = "\
Applies the pending migrations.

Options:
  --status  List the applied and the pending files, and change nothing
  --help    Print this text";

/// Runs a complete script that applies the files in `folder` to the database `name`. Return the
/// result from `main`.
///
/// With `--status` the script only lists the applied and the pending files. Any other argument
/// except `--help` is refused, with exit code 2. The script opens only the database, since the rest
/// of the app may need the tables that the migrations create.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     igo_db::migrate_script("main", "migrations")
/// }
/// ```
#[track_caller]
pub fn migrate_script(name: &str, folder: impl AsRef<Path>) -> ExitCode {
    migrate_script_after(async |_| Ok(()), name, folder.as_ref())
}

/// Like [`migrate_script`], but calls `prepare` before it applies the files. This is for igo-jobs,
/// and may change in any release.
#[track_caller]
pub fn migrate_script_after(
    prepare: impl AsyncFnOnce(&Db) -> Result,
    name: &str,
    folder: &Path,
) -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let only_lists = match arguments.as_slice() {
        [] => false,
        [only] if only == "--status" => true,
        [only] if only == "--help" || only == "-h" => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        _ => {
            eprintln!("error: unknown arguments, so nothing was applied.\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let open = async |app: &mut App| Ok(Box::pin(Db::open_unmigrated(app, name)).await?.0);
    App::exec(open, async |db| {
        if only_lists {
            return print_status(&db, folder).await.with_context(|| folder.display().to_string());
        }
        prepare(&db).await?;
        println!("The database is up to date ({} applied).", db.migrate(folder).await?.len());
        Ok(())
    })
}

/// Prints the applied and the pending files. Then returns an error if a migration run would refuse
/// the files.
async fn print_status(db: &Db, folder: &Path) -> Result {
    let files = folder::read(folder)?;
    let history = History::read(&*db.connection().await?).await?;
    let file_of = |version| files.iter().find(|file| file.migration.version() == version);
    for applied in &history.applied {
        let when = applied.applied_on.get(..19).unwrap_or_default();
        match file_of(applied.version) {
            Some(file) if applied.matches_migration(&file.migration) => {
                println!("applied  {when}Z  {}", file.name)
            }
            Some(file) => println!("edited   {when}Z  {}", file.name),
            None => println!(
                "applied  {when}Z  V{}__{} (no such file here)",
                applied.version, applied.name
            ),
        }
    }
    let is_applied = |version| history.applied.iter().any(|applied| applied.version == version);
    for file in files.iter().filter(|file| !is_applied(file.migration.version())) {
        println!("pending  {:20}  {}", "", file.name);
    }
    pending(&files, &history).map(drop)
}
