//! Decides which files are still to be applied.

use igo_core::{Result, anyhow::ensure};

use super::{folder::File, history::History, script::Script};

/// A file differs from what the history has recorded for its number.
#[derive(Debug, thiserror::Error)]
#[error(
    "{file} was edited or renamed after it was applied as {applied_as}: put it back as it was, and \
     make the change in a new file"
)]
pub(super) struct Edited {
    file: String,
    applied_as: String,
}

/// Returns the files to apply, or an error for the first problem that prevents the whole run.
pub(super) fn pending<'a>(files: &'a [File], history: &History) -> Result<Vec<Script<'a>>> {
    let mut scripts = Vec::new();
    for file in files {
        if let Some(applied) = history.find(file.version()) {
            // A file that is still empty in this release may have been filled in and applied by a
            // newer one.
            let is_empty = || Script::parse(file).is_ok_and(|script| script.is_empty());
            if !applied.matches_migration(&file.migration) && !is_empty() {
                let applied_as = format!("V{}__{}", applied.version, applied.name);
                return Err(Edited { file: file.name.clone(), applied_as }.into());
            }
            continue;
        }
        if let Some(newest) = history.newest() {
            ensure!(
                file.version() > newest,
                "{} is older than V{newest}, which has been applied: give it a higher number",
                file.name
            );
        }
        scripts.push(Script::parse(file)?);
    }
    // Empty files at the end stay pending. If one were recorded, adding its statements later would
    // count as editing an applied migration.
    while let Some(empty) = scripts.pop_if(|script| script.is_empty()) {
        tracing::info!(target: "igo", "{} has no statement yet, and stays pending", empty.file.name);
    }
    Ok(scripts)
}
