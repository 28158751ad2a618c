//! The copy of igo's source that a project builds with.
//!
//! `bundle/` links to the library crates. Their manifests end in `.in` there, since `cargo package`
//! leaves out any folder that holds a `Cargo.toml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::semver::Version;
use igo_project::{TextFile, plain};
use include_dir::{Dir, include_dir};
use toml_edit::DocumentMut;
use walkdir::{DirEntry, WalkDir};

use crate::digest::sha256_hex;

pub(crate) const CRATES: [&str; 7] =
    ["igo-core", "igo-telemetry", "igo-http", "igo-db", "igo-cache", "igo-jobs", "igo-test"];
/// The file that lists the checksums of the copied files, in the format of `sha256sum`. Every later
/// release reads it.
pub(crate) const CHECKSUMS: &str = "SHA256SUMS";

static SOURCE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/bundle/igo");

/// Checksums by relative path.
type Sums = BTreeMap<String, String>;

/// Writes the libraries, under a workspace root of their own.
pub(crate) fn write(folder: &Path) -> Result<()> {
    let mut folders = vec![&SOURCE];
    while let Some(next) = folders.pop() {
        fs::create_dir_all(folder.join(next.path()))?;
        folders.extend(next.dirs());
        for file in next.files() {
            let path = file.path().to_string_lossy();
            fs::write(folder.join(path.trim_end_matches(".in")), file.contents())?;
        }
    }
    let root = folder.join("Cargo.toml");
    let mut manifest: DocumentMut = fs::read_to_string(&root)?.parse()?;
    manifest["workspace"]["members"] = toml_edit::value(toml_edit::Array::from_iter(CRATES));
    manifest.remove("profile");
    fs::write(root, manifest.to_string())?;

    let lines: String =
        sums(folder)?.iter().map(|(path, sum)| format!("{sum}  {path}\n")).collect();
    Ok(fs::write(folder.join(CHECKSUMS), lines)?)
}

/// Whether the copies in two folders have the same files, and `folder` has its checksums.
pub(crate) fn is_same(folder: &Path, other: &Path) -> Result<bool> {
    Ok(sums(folder)? == sums(other)? && folder.join(CHECKSUMS).exists())
}

/// Fails if the copy in `folder` has been edited, or is newer than this command. The error calls it
/// `shown`.
pub(crate) fn check_replaceable(folder: &Path, shown: &str) -> Result<()> {
    const OVERRIDE: &str = "`igo upgrade --force` replaces it all the same.";
    let recorded = TextFile::read(&folder.join(CHECKSUMS));
    let recorded = recorded.with_context(|| format!("cannot look for edits. {OVERRIDE}"))?.text;
    let lines = recorded.lines().filter_map(|line| line.split_once("  "));
    let recorded: Sums = lines.map(|(sum, path)| (path.to_owned(), sum.to_owned())).collect();
    let found = sums(folder)?;
    let paths = recorded.keys().chain(found.keys());
    let edited: BTreeSet<_> = paths
        .filter(|path| recorded.get(*path) != found.get(*path))
        .map(|path| format!("  {shown}/{}\n", plain(path)))
        .collect();
    if !edited.is_empty() {
        bail!("{shown} has been edited:\n{}{OVERRIDE}", String::from_iter(edited));
    }

    let (theirs, ours) = (version(folder)?, own_version());
    ensure!(theirs <= ours, "{shown} is {theirs}, and this igo only {ours}. {OVERRIDE}");
    Ok(())
}

/// Whether the copy in `folder` may lack what this command's template needs.
pub(crate) fn is_older(folder: &Path) -> Result<bool> {
    Ok(version(folder)? < own_version())
}

fn version(folder: &Path) -> Result<Version> {
    let manifest: DocumentMut = TextFile::read(&folder.join("Cargo.toml"))?.text.parse()?;
    let version = || manifest.get("workspace")?.get("package")?.get("version")?.as_str();
    Ok(version().with_context(|| format!("{} has no version", folder.display()))?.parse()?)
}

fn own_version() -> Version {
    env!("CARGO_PKG_VERSION").parse().expect("Cargo has checked it")
}

/// Computes the checksums of the files in `folder`. Files that Cargo or the desktop create, and
/// line endings that git converted, are ignored because they are not edits.
fn sums(folder: &Path) -> Result<Sums> {
    let ignored = [CHECKSUMS, "target", "Cargo.lock", ".DS_Store"];
    let is_compared = |entry: &DirEntry| !ignored.iter().any(|name| entry.file_name() == *name);
    let mut sums = Sums::new();
    for entry in WalkDir::new(folder).into_iter().filter_entry(is_compared) {
        let entry = entry?;
        if !entry.file_type().is_dir() {
            let mut bytes = fs::read(entry.path())?;
            bytes.retain(|byte| *byte != b'\r');
            let sum = sha256_hex(&bytes);
            sums.insert(entry.path().strip_prefix(folder)?.to_string_lossy().into_owned(), sum);
        }
    }
    Ok(sums)
}
