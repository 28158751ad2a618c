//! The `migrate` script that the first release generated. It ignores its arguments, so it would
//! apply the migrations even for `--help` or `--status`.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

const RELEASED: &str = r#"
fn main() -> ExitCode {
    let open = async |app: &mut App| Db::open(app, "main").await;
    App::exec(open, async |db| {
        let applied = db.migrate("migrations").await?;
        println!("The database is up to date ({} applied).", applied.len());
        Ok(())
    })
}"#;

/// Fails if `script` has that `main`, whatever its layout and comments. A script that its owner has
/// rewritten gets its arguments like any other.
pub(crate) fn refuse_arguments_if_ignored(script: &Path) -> Result<()> {
    let released: syn::Item = syn::parse_str(RELEASED)?;
    let source = fs::read_to_string(script).unwrap_or_default();
    let is_released = syn::parse_file(&source).is_ok_and(|file| file.items.contains(&released));
    ensure!(
        !is_released,
        "this project's migrate script takes no arguments, so nothing was applied. For --status, \
         make the body of its main: igo_db::migrate_script(\"main\", \"migrations\")"
    );
    Ok(())
}
