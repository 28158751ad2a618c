//! Reads the migration files in a folder.

use std::{fs, num::IntErrorKind, path::Path};

use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};
use refinery_core::Migration;

/// How many levels of subfolders to search for SQL files. Such files are not applied, so each gets
/// a warning.
const WARNING_DEPTH: usize = 4;

pub(super) struct File {
    pub(super) name: String,
    /// refinery defines the version, the name and the checksum that the history holds.
    pub(super) migration: Migration,
}

impl File {
    pub(super) fn sql(&self) -> &str {
        self.migration.sql().unwrap_or_default()
    }
}

/// Reads the files in the order of their versions. A misnamed one is an error.
pub(super) fn read(folder: &Path) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for (name, path) in visible_entries(folder)? {
        let lower = name.to_lowercase();
        if [".down.sql", ".undo.sql", ".rollback.sql"].iter().any(|end| lower.ends_with(end)) {
            warn_skipped(&path, "it undoes a migration");
        } else if let Some(stem) = name.strip_suffix(".sql") {
            files.push(File { migration: read_file(&path, stem)?, name });
        } else if path.is_dir() {
            warn_of_files_in(&path, WARNING_DEPTH);
        } else if lower.ends_with(".sql") {
            warn_skipped(&path, "its name must end in .sql, in lower case");
        }
    }
    files.sort_by_key(|file| file.migration.version());
    for [one, other] in files.array_windows() {
        let same_version = one.migration.version() == other.migration.version();
        ensure!(!same_version, "{} and {} have the same number", one.name, other.name);
    }
    Ok(files)
}

fn read_file(path: &Path, stem: &str) -> Result<Migration> {
    let misnamed = || format!("{stem}.sql must be named like V1__create_notes.sql");
    let (version, _) =
        stem.strip_prefix('V').and_then(|it| it.split_once("__")).with_context(misnamed)?;
    if version.parse::<i32>().is_err_and(|error| *error.kind() == IntErrorKind::PosOverflow) {
        bail!("the number of {stem}.sql is too large: the largest is {}", i32::MAX);
    }
    let sql = fs::read_to_string(path).with_context(|| format!("cannot read {stem}.sql"))?;
    // Normalize the byte order mark and line endings, so that the checksum is the same in every
    // checkout.
    let sql = sql.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Migration::unapplied(stem, &sql).ok().with_context(misnamed)
}

fn visible_entries(folder: &Path) -> Result<Vec<(String, std::path::PathBuf)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        entries.push((entry.file_name().to_string_lossy().into_owned(), entry.path()));
    }
    entries.retain(|(name, _)| !name.starts_with('.'));
    entries.sort();
    Ok(entries)
}

fn warn_of_files_in(subfolder: &Path, depth: usize) {
    for (name, path) in visible_entries(subfolder).unwrap_or_default() {
        if name.to_lowercase().ends_with(".sql") {
            warn_skipped(&path, "it is in a subfolder");
        } else if depth > 1 && path.is_dir() {
            warn_of_files_in(&path, depth - 1);
        }
    }
}

fn warn_skipped(file: &Path, reason: &str) {
    tracing::warn!(target: "igo", "{} is not applied: {reason}", file.display());
}
