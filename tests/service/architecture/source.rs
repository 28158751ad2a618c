//! The repository's crates, read and parsed.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The crates of the `igo` command, which no app links.
const COMMAND: [&str; 3] = ["igo-cli", "igo-doctor", "igo-project"];

/// A module's path within its crate, or an item's. The crate's root has the empty one.
pub(super) type ItemPath = Vec<String>;

pub(super) struct Crate {
    pub(super) name: String,
    pub(super) modules: BTreeMap<ItemPath, Module>,
}

/// One file, without its unit tests.
pub(super) struct Module {
    pub(super) text: String,
    pub(super) syntax: syn::File,
}

/// Every crate of igo itself.
pub(super) fn crates() -> Vec<Crate> {
    let mut crates = crates_in("");
    crates.retain(|krate| krate.name.starts_with("igo-"));
    crates
}

/// The crates that an app links.
pub(super) fn libraries() -> Vec<Crate> {
    let mut crates = crates();
    crates.retain(|krate| !COMMAND.contains(&krate.name.as_str()));
    crates
}

/// The crates that lie directly in a folder of the repository.
pub(super) fn crates_in(folder: &str) -> Vec<Crate> {
    let folders = entries(&Path::new(REPOSITORY).join(folder));
    let with_manifest = folders.iter().filter(|folder| folder.join("Cargo.toml").exists());
    with_manifest.map(|folder| Crate::read(folder)).collect()
}

impl Crate {
    fn read(folder: &Path) -> Self {
        let source = folder.join("src");
        let mut modules = BTreeMap::new();
        for file in rust_files(&source) {
            let mut path = module_path(file.strip_prefix(&source).unwrap());
            // A program beside a library must not take the place of the library's root.
            if file == source.join("main.rs") && source.join("lib.rs").exists() {
                path.push("main".to_owned());
            }
            if !path.iter().any(|part| part == "tests") {
                modules.insert(path, Module::read(&file));
            }
        }
        let name = folder.file_name().unwrap().to_str().unwrap().to_owned();
        Self { name, modules }
    }

    /// The full names of the modules whose code or comments have one of `words`, in any case.
    pub(super) fn modules_with(&self, words: &[&str]) -> Vec<String> {
        let mut found = Vec::new();
        for (path, module) in &self.modules {
            let text = module.text.to_lowercase();
            if words.iter().any(|word| text.contains(word)) {
                found.push(self.full_name(path));
            }
        }
        found
    }

    pub(super) fn full_name(&self, path: &[String]) -> String {
        format!("{}::{}", self.name, path.join("::"))
    }
}

impl Module {
    fn read(file: &Path) -> Self {
        let mut text = fs::read_to_string(file).unwrap();
        if let Some(start) = text.find("\n#[cfg(test)]\nmod tests {") {
            text.truncate(start);
        }
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        Self { text, syntax }
    }
}

/// The module that a file in `src/` holds.
fn module_path(file: &Path) -> ItemPath {
    let file = file.with_extension("");
    let parts = file.iter().map(|part| part.to_str().unwrap());
    parts.filter(|part| !["mod", "lib", "main"].contains(part)).map(str::to_owned).collect()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in entries(folder) {
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
