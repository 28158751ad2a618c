//! A Cargo workspace, by Cargo's own rules.
//!
//! Cargo cannot be asked, since it knows nothing of a member that does not exist yet.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use glob::{MatchOptions, Pattern};
use toml_edit::{DocumentMut, Item, Value};

use crate::{TextFile, normalize};

/// A manifest with a `[workspace]` table.
#[derive(Debug)]
pub struct Workspace {
    /// The folder of its `Cargo.toml`.
    pub root: PathBuf,
    /// The content of its `Cargo.toml`. [`save`](Self::save) writes changes back.
    pub manifest: DocumentMut,
    file: TextFile,
}

impl Workspace {
    /// The nearest workspace, in the absolute path `folder` or above, that does not exclude it.
    pub fn around(folder: &Path) -> Result<Option<Self>> {
        for root in folder.ancestors().filter(|root| root.join("Cargo.toml").is_file()) {
            if let Some(workspace) = Self::at(root)?
                && !workspace.excludes(folder)
            {
                return Ok(Some(workspace));
            }
        }
        Ok(None)
    }

    /// Reads the manifest in `root`. Returns `None` if it has no `[workspace]`.
    pub fn at(root: &Path) -> Result<Option<Self>> {
        let path = root.join("Cargo.toml");
        let file = TextFile::read(&path)?;
        let manifest: DocumentMut =
            file.text.parse().with_context(|| format!("{} is not valid", path.display()))?;
        let is_workspace = manifest.get("workspace").is_some_and(Item::is_table_like);
        Ok(is_workspace.then(|| Self { root: root.to_owned(), manifest, file }))
    }

    /// Writes the manifest back.
    pub fn save(&mut self) -> Result<()> {
        self.file.text = self.manifest.to_string();
        self.file.save()
    }

    /// Whether an entry of `members` matches `folder`.
    pub fn lists(&self, folder: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut patterns = self.patterns().filter_map(|pattern| Pattern::new(&pattern).ok());
        patterns.any(|pattern| pattern.matches_path_with(folder, options))
    }

    /// Whether `exclude` covers `folder`. An entry of `members` that is no pattern wins over it.
    pub fn excludes(&self, folder: &Path) -> bool {
        let covers = |key| self.entries(key).any(|entry| folder.starts_with(self.root.join(entry)));
        covers("exclude") && !covers("members")
    }

    /// The folders of the root manifest and of the members that it lists.
    pub fn folders(&self) -> Vec<PathBuf> {
        let matches = self.patterns().filter_map(|pattern| glob::glob(&pattern).ok());
        let mut folders = vec![self.root.clone()];
        for folder in matches.flatten().flatten() {
            let is_member = folder.join("Cargo.toml").is_file() && !self.excludes(&folder);
            if is_member && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    /// The entry for `package` in `[workspace.dependencies]`.
    pub fn dependency(&self, package: &str) -> Option<&Item> {
        self.manifest["workspace"].get("dependencies")?.get(package)
    }

    /// The strings in the list `members` or `exclude`.
    pub fn entries(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        let list = self.manifest["workspace"].get(key).and_then(Item::as_array);
        list.into_iter().flatten().filter_map(Value::as_str)
    }

    /// The entries of `members`, as patterns for absolute paths.
    fn patterns(&self) -> impl Iterator<Item = String> {
        let root = PathBuf::from(Pattern::escape(&self.root.to_string_lossy()));
        let paths = self.entries("members").map(move |entry| normalize(&root.join(entry)));
        paths.map(|path| path.to_string_lossy().into_owned())
    }
}
