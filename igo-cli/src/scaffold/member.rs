//! A new project as a member of a Cargo workspace.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use igo_project::{TextFile, Workspace, plain};
use toml_edit::{Array, DocumentMut};

use super::{rollback::Rollback, source::relative, toml_list};
use crate::say;

/// The workspace whose `members` would include a package in `folder`.
pub(crate) fn workspace_for(folder: &Path) -> Result<Option<Workspace>> {
    let Some(workspace) = Workspace::around(folder)? else { return Ok(None) };
    if workspace.lists(folder) {
        return Ok(Some(workspace));
    }
    // Whoever tries igo in its own checkout does not mean to add a member to it.
    let members: Vec<_> = workspace.entries("members").collect();
    if !members.is_empty() && !members.contains(&"igo-cli") {
        let manifest = plain(&workspace.root.join("Cargo.toml").to_string_lossy());
        let entry = relative(&workspace.root, folder);
        say::status(
            "Note",
            format_args!(
                "this is not made a member of {manifest}. For that, add {entry:?} to its members first"
            ),
        );
    }
    Ok(None)
}

/// Fails if the package `name` cannot be a member in `folder`.
pub(crate) fn check(workspace: &Workspace, name: &str, folder: &Path) -> Result<()> {
    let path = relative(&workspace.root, folder);
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@ ".contains(c);
    ensure!(
        path.to_str().is_some_and(|path| path.chars().all(is_plain)),
        "the path {path:?} has a character with a meaning of its own in a Dockerfile. Use letters, \
         digits, spaces and ._-+@"
    );
    for other in workspace.folders() {
        let is_taken = package_name(&other).is_some_and(|taken| taken == name);
        ensure!(!is_taken, "the workspace has a package named {name}, in {}", other.display());
    }
    Ok(())
}

fn package_name(folder: &Path) -> Option<String> {
    let file = TextFile::read(&folder.join("Cargo.toml")).ok()?;
    let manifest: DocumentMut = file.text.parse().ok()?;
    Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
}

/// Keeps igo's crates in `folder` out of the workspace. Cargo would take them for members, although
/// they have a workspace of their own.
pub(crate) fn exclude(workspace: &mut Workspace, folder: &Path) -> Result<()> {
    let root = workspace.root.clone();
    // In igo's own workspace, the crates are meant to be members.
    if folder == root || !folder.starts_with(&root) || workspace.excludes(folder) {
        return Ok(());
    }
    // A pattern such as `*` matches the folder above the copy, which has no manifest.
    let above = folder.ancestors().skip(1).take_while(|above| *above != root);
    let is_stray = |above: &&Path| workspace.lists(above) && !above.join("Cargo.toml").exists();
    let excluded = above.filter(is_stray).last().unwrap_or(folder);
    let entry = relative(&root, excluded).to_string_lossy().into_owned();
    if !workspace.entries("exclude").any(|listed| listed == entry) {
        toml_list::append(list(workspace, "exclude")?, &entry);
    }
    // With the root among the members, Cargo excludes nothing. Its package is a member in any case.
    for spelling in [".", "./", ""] {
        toml_list::remove_all(list(workspace, "members")?, spelling);
    }
    ensure!(
        workspace.excludes(folder),
        "the workspace's members cover {}, so Cargo cannot leave igo's crates out",
        folder.display()
    );
    workspace.save()
}

/// A member is built in the workspace's `target`, which its own `.gitignore` does not reach. This
/// leaves a `.gitignore` of the user's alone.
pub(crate) fn ignore_builds(workspace: &Workspace, rollback: &mut Rollback) -> Result<()> {
    let file = workspace.root.join(".gitignore");
    if file.symlink_metadata().is_err() {
        rollback.note(&file)?;
        fs::write(file, "/target\n")?;
    }
    Ok(())
}

fn list<'a>(workspace: &'a mut Workspace, key: &str) -> Result<&'a mut Array> {
    let list = workspace.manifest["workspace"][key].or_insert(toml_edit::value(Array::new()));
    list.as_array_mut().with_context(|| format!("workspace.{key} in Cargo.toml is not a list"))
}
