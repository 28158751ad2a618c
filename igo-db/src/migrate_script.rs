//! The script that `igo exec migrate` runs.

use std::{env, path::Path, process::ExitCode};

use igo_core::{App, Result, anyhow::Context};

use crate::{Db, migrate::print_status};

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
    migrate_script_after(|_| {}, async |_| Ok(()), name, folder.as_ref())
}

/// Like [`migrate_script`], but calls `assemble` first, and `prepare` before it applies the files.
#[track_caller]
pub fn migrate_script_after(
    assemble: fn(&mut App),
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
    let open = async |app: &mut App| {
        assemble(app);
        Ok(Box::pin(Db::open_unmigrated(app, name)).await?.0)
    };
    App::exec(open, async |db| {
        if only_lists {
            return print_status(&db, folder).await.with_context(|| folder.display().to_string());
        }
        prepare(&db).await?;
        println!("The database is up to date ({} applied).", db.migrate(folder).await?.len());
        Ok(())
    })
}
