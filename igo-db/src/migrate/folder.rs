//! Reads the migration files in a folder.

use std::{
    fs,
    num::IntErrorKind,
    path::{Path, PathBuf},
};

use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};
use refinery_core::Migration;

/// How many levels of subfolders are searched for SQL files, which are not applied there.
const SEARCH_DEPTH: usize = 4;
/// How other tools end the name of a file that undoes a migration.
const UNDOING: [&str; 3] = ["down.sql", "undo.sql", "rollback.sql"];

pub(super) struct File {
    pub(super) name: String,
    /// refinery defines the version, the name and the checksum that the history holds.
    pub(super) migration: Migration,
}

impl File {
    pub(super) fn version(&self) -> i32 {
        self.migration.version()
    }

    pub(super) fn sql(&self) -> &str {
        self.migration.sql().unwrap_or_default()
    }
}

/// An SQL file that is not applied.
struct Skipped {
    path: PathBuf,
    reason: &'static str,
}

/// One checksum for each file, which covers its number, its name and its text.
pub(crate) fn checksums(folder: &Path) -> Result<Vec<u64>> {
    Ok(read(folder)?.iter().map(|file| file.migration.checksum()).collect())
}

/// Reads the files in the order of their versions. A misnamed one is an error, and so is a folder in
/// which every SQL file would be skipped.
pub(super) fn read(folder: &Path) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let mut skipped = Vec::new();
    for (name, path) in visible_entries(folder)? {
        let lower = name.to_lowercase();
        if UNDOING.iter().any(|ending| lower.ends_with(&format!(".{ending}"))) {
            skipped.push(Skipped { path, reason: "it undoes a migration" });
        } else if let Some(stem) = name.strip_suffix(".sql") {
            files.push(File { migration: read_file(&path, stem)?, name });
        } else if path.is_dir() {
            find_in_subfolder(&path, SEARCH_DEPTH, &mut skipped);
        } else if lower.ends_with(".sql") {
            skipped.push(Skipped { path, reason: "its name must end in .sql, in lower case" });
        }
    }
    if files.is_empty() && !skipped.is_empty() {
        bail!(nothing_to_apply(folder, &skipped));
    }
    for Skipped { path, reason } in skipped {
        tracing::warn!(target: "igo", "{} is not applied: {reason}", path.display());
    }

    files.sort_by_key(File::version);
    for [one, other] in files.array_windows() {
        let have_same_number = one.version() == other.version();
        ensure!(!have_same_number, "{} and {} have the same number", one.name, other.name);
    }
    Ok(files)
}

fn read_file(path: &Path, stem: &str) -> Result<Migration> {
    let misnamed = || {
        format!(
            "{stem}.sql must be named like V1__create_notes.sql: a V, a number that gives its place \
             in the order, two underscores and a name"
        )
    };
    let numbered = stem.strip_prefix('V').with_context(misnamed)?;
    let (version, _) = numbered.split_once("__").with_context(misnamed)?;
    if version.parse::<i32>().is_err_and(|error| *error.kind() == IntErrorKind::PosOverflow) {
        bail!("the number of {stem}.sql is too large: the largest is {}", i32::MAX);
    }
    let sql = fs::read_to_string(path).with_context(|| format!("cannot read {stem}.sql"))?;
    // Normalize the byte order mark and line endings, so that the checksum is the same in every
    // checkout.
    let sql = sql.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Migration::unapplied(stem, &sql).ok().with_context(misnamed)
}

fn visible_entries(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            entries.push((name, entry.path()));
        }
    }
    entries.sort();
    Ok(entries)
}

fn find_in_subfolder(subfolder: &Path, depth: usize, skipped: &mut Vec<Skipped>) {
    for (name, path) in visible_entries(subfolder).unwrap_or_default() {
        if name.to_lowercase().ends_with(".sql") {
            skipped.push(Skipped { path, reason: "it is in a subfolder" });
        } else if depth > 1 && path.is_dir() {
            find_in_subfolder(&path, depth - 1, skipped);
        }
    }
}

fn nothing_to_apply(folder: &Path, skipped: &[Skipped]) -> String {
    let mut message = format!(
        "none of its {} SQL file(s) can be applied. Put each migration directly in this folder, \
         numbered in its order and named like V1__create_notes.sql, and leave out the files that \
         undo one",
        skipped.len()
    );
    let undoes = |file: &&Skipped| {
        let lower = file.path.to_string_lossy().to_lowercase();
        UNDOING.iter().any(|ending| lower.ends_with(ending))
    };
    if let Some(first) = skipped.iter().find(|file| !undoes(file)) {
        let path = first.path.strip_prefix(folder).unwrap_or(&first.path);
        message += &format!(". For example, {} becomes V1__{}.sql", path.display(), title_of(path));
    }
    message
}

/// What a migration is about, without its number or date. diesel and Prisma have that in the name of
/// its folder.
fn title_of(path: &Path) -> String {
    for part in path.with_extension("").iter() {
        let part = part.to_string_lossy().to_lowercase().replace(['-', ' ', '.'], "_");
        if let Some((number, title)) = part.split_once(|c: char| c.is_ascii_digit())
            && ["", "v"].contains(&number)
        {
            let title = title.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');
            if !title.is_empty() {
                return title.to_owned();
            }
        }
    }
    "first".to_owned()
}
