//! Noticing that files have changed.
//!
//! Comparing modification times also works on the shared folders of containers and virtual
//! machines, which deliver no file events.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;
use igo_project::{DOTENV, Project, VENDOR_FOLDER, is_settings_file, unignored_files};

use crate::{launch::variables::Variables, scaffold::vendor::CHECKSUMS};

/// The project's folder, and what its build reads outside that.
pub(super) fn sources(project: &Project, path_dependencies: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut outside = Vec::new();
    for folder in path_dependencies {
        match folder.parent().filter(|parent| parent.ends_with(VENDOR_FOLDER)) {
            Some(copy) => outside.push(copy.join(CHECKSUMS)),
            None => outside.push(folder),
        }
    }
    outside.extend(project.workspace()?.map(|workspace| workspace.root.join("Cargo.toml")));
    outside.retain(|path| !path.starts_with(&project.root));
    outside.push(project.root.clone());
    outside.dedup();
    Ok(outside)
}

/// The state of some files.
#[derive(Clone, PartialEq)]
pub(super) struct Snapshot(BTreeMap<PathBuf, Stamp>);

#[derive(Clone, PartialEq)]
struct Stamp {
    modified: SystemTime,
    size: u64,
}

impl Snapshot {
    /// Covers whatever git does not ignore in `folders`, and the settings even if git ignores them.
    pub(super) fn of_sources(root: &Path, folders: &[PathBuf]) -> Self {
        // If our own output went to one of these files, each build would lead to the next.
        let outputs = ["/dev/stdout", "/dev/stderr"].map(|output| fs::canonicalize(output).ok());
        let is_log = |file: &Path| {
            file.extension() == Some("log".as_ref())
                || outputs.iter().flatten().any(|output| output == file)
        };
        let files = folders.iter().flat_map(|folder| unignored_files(folder));
        let files = files.filter(|file| !is_log(file.path()));
        let named = std::env::var_os("IGO_CONFIG").map(PathBuf::from);
        // `igo upgrade` rewrites this file whenever it changes the copy of igo.
        let others = [root.join(DOTENV), root.join(VENDOR_FOLDER).join(CHECKSUMS)];
        Self::of(
            files.map(|file| file.into_path()).chain(settings_files(root, named)).chain(others),
        )
    }

    /// Covers what the service reads when it starts: its program, its settings and its migrations.
    pub(super) fn of_inputs(root: &Path, program: &Path, variables: &Variables) -> Self {
        let named = variables.get("IGO_CONFIG").map(|file| root.join(file));
        let settings = variables.settings(root).ok();
        let set = settings.iter().flat_map(|settings| settings.config.entries());
        let folders = set.filter(|(key, _)| key.ends_with(".migrate_on_start"));
        let migrations = folders.flat_map(|(_, folder)| entries(&root.join(&folder.value)));
        Self::of(settings_files(root, named).chain(migrations).chain([program.to_owned()]))
    }

    fn of(files: impl Iterator<Item = PathBuf>) -> Self {
        let stamp = |file: PathBuf| {
            let metadata = file.metadata().ok()?;
            Some((file, Stamp { modified: metadata.modified().ok()?, size: metadata.len() }))
        };
        Self(files.filter_map(stamp).collect())
    }
}

/// The `igo*.toml` files in the project's folder, or else the file `named` and those beside it.
fn settings_files(root: &Path, named: Option<PathBuf>) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = named.as_deref().and_then(Path::parent).unwrap_or(root);
    entries(&Path::new(".").join(folder)).filter(|file| is_settings_file(file)).chain(named)
}

/// Hidden files are left out, since editors keep their own there.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    visible.map(|entry| entry.path())
}
