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

use igo_project::{DOTENV, VENDOR_FOLDER, unignored_files};

use crate::variables::Variables;

/// The modification time and the size of some files.
#[derive(Clone, PartialEq)]
pub(super) struct Snapshot(BTreeMap<PathBuf, (SystemTime, u64)>);

impl Snapshot {
    /// Covers whatever git does not ignore in `folders`, and the settings even if git ignores them.
    pub(super) fn of_sources(root: &Path, folders: &[PathBuf]) -> Self {
        // If our own output went to one of these files, each build would lead to the next.
        let outputs = ["/dev/stdout", "/dev/stderr"].map(|output| fs::canonicalize(output).ok());
        let is_log = |file: &Path| {
            file.extension().is_some_and(|it| it == "log")
                || outputs.iter().flatten().any(|it| it == file)
        };
        let files = folders.iter().flat_map(|folder| unignored_files(folder));
        let files = files.filter(|file| !is_log(file.path()));
        let named = std::env::var_os("IGO_CONFIG").map(PathBuf::from);
        // `igo upgrade` rewrites this file whenever it changes the copy of igo.
        let others = [root.join(DOTENV), root.join(VENDOR_FOLDER).join("SHA256SUMS")];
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
            Some((file, (metadata.modified().ok()?, metadata.len())))
        };
        Self(files.filter_map(stamp).collect())
    }
}

/// The `igo*.toml` files in the project's folder, or else the file `named` and those beside it.
fn settings_files(root: &Path, named: Option<PathBuf>) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = named.as_deref().and_then(Path::parent).unwrap_or(root);
    let is_settings = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("igo.") && name.ends_with(".toml")
    };
    entries(&Path::new(".").join(folder)).filter(is_settings).chain(named)
}

/// Hidden files are left out, since editors keep their own there.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|it| !it.file_name().to_string_lossy().starts_with('.')).map(|it| it.path())
}
