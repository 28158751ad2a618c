//! The script that `igo exec migrate` runs.

use std::{env, path::Path, process::ExitCode};

use igo_core::{
    App, Result,
    anyhow::{Context, bail, ensure},
};

use crate::{
    Db,
    migrate::{Installer, check_pending, print_status},
};

const USAGE: &str = "\
Applies the pending migrations.

Options:
  --status    List the applied and the pending files, and change nothing
  --check     Try the pending files on a temporary database, and report what would block or break
              the release that is serving
  --since N   With --check: take the files after version N as the pending ones
  --json      With --check: print the report as JSON
  --help      Print this text";

enum Action {
    Apply,
    Status,
    Check { since: Option<i32>, is_json: bool },
}

/// Runs a complete script that applies the files in `folder` to the database `name`. Return the
/// result from `main`.
///
/// With `--status` the script only lists the applied and the pending files. With
/// `--check [--since N] [--json]` it tries the pending ones on a temporary database, and exits with 1
/// if one would block or break the release that is serving. Any other argument except `--help` is
/// refused, with exit code 2. The script opens only the database, since the rest of the app may need
/// the tables that the migrations create.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     igo_db::migrate_script("main", "migrations")
/// }
/// ```
#[track_caller]
pub fn migrate_script(name: &str, folder: impl AsRef<Path>) -> ExitCode {
    migrate_script_with(None, name, folder.as_ref())
}

/// Like [`migrate_script`], but runs `installer` before it applies the files.
#[track_caller]
pub fn migrate_script_with(
    installer: Option<&dyn Installer>,
    name: &str,
    folder: &Path,
) -> ExitCode {
    let arguments = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let action = match Action::parse(arguments) {
        Ok(None) => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        Ok(Some(action)) => action,
        Err(error) => {
            eprintln!("error: {error}, so nothing was applied.\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let open = async |app: &mut App| {
        if let Some(installer) = installer {
            installer.assemble(app);
        }
        let (db, _settings) = Box::pin(Db::open_unmigrated(app, name)).await?;
        Ok(db)
    };
    App::exec(open, async |db| match action {
        Action::Apply => apply(&db, folder, installer).await,
        Action::Status => print_status(&db, folder).await.context(folder.display().to_string()),
        Action::Check { since, is_json } => {
            let report = check_pending(&db, folder, since, installer).await;
            println!("{}", if is_json { report.to_json() } else { report.to_string() });
            report.into_verdict()
        }
    })
}

async fn apply(db: &Db, folder: &Path, installer: Option<&dyn Installer>) -> Result {
    if let Some(installer) = installer {
        installer.install(db).await?;
    }
    let applied = db.migrate_beside(installer, folder).await?;
    println!("The database is up to date ({} applied).", applied.len());
    Ok(())
}

impl Action {
    /// Returns `None` if help is asked for.
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Option<Self>> {
        let mut wants_status = false;
        let mut wants_check = false;
        let mut is_json = false;
        let mut since = None;
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--help" | "-h" => return Ok(None),
                "--status" => wants_status = true,
                "--check" => wants_check = true,
                "--json" => is_json = true,
                "--since" => since = Some(parse_version(&arguments.next().unwrap_or_default())?),
                other => match other.strip_prefix("--since=") {
                    Some(version) => since = Some(parse_version(version)?),
                    None => bail!("unknown arguments"),
                },
            }
        }
        if wants_check {
            ensure!(!wants_status, "--check and --status do not go together");
            return Ok(Some(Self::Check { since, is_json }));
        }
        ensure!(since.is_none() && !is_json, "--since and --json need --check");
        Ok(Some(if wants_status { Self::Status } else { Self::Apply }))
    }
}

fn parse_version(text: &str) -> Result<i32> {
    match text.trim_start_matches(['V', 'v']).parse() {
        Ok(version @ 0..) => Ok(version),
        _ => bail!("--since needs the number of a migration, such as 7"),
    }
}
