//! Where a project takes igo's crates from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use igo_project::{Project, VENDOR_FOLDER, Workspace, normalize};
use toml_edit::{InlineTable, Item, Value};

use super::{git::Repository, vendor};

#[derive(Clone, PartialEq)]
pub(crate) enum Source {
    /// A copy or a checkout, by its absolute path.
    Folder(PathBuf),
    Git(Repository),
}

impl Source {
    /// The source of the project's igo-core, if that is a folder or a repository.
    pub(crate) fn of(project: &Project, workspace: Option<&Workspace>) -> Option<Self> {
        let core = &project.manifest["dependencies"]["igo-core"];
        if core.get("workspace").is_some() {
            Self::declared_by(workspace?)
        } else {
            Self::read(core, &project.root)
        }
    }

    /// The source that the workspace declares, or else that of its first member that has one.
    pub(crate) fn in_use(workspace: &Workspace) -> Option<Self> {
        let of_member = |folder: &PathBuf| Self::of(&Project::at(folder).ok()??, Some(workspace));
        Self::declared_by(workspace).or_else(|| workspace.folders().iter().find_map(of_member))
    }

    fn declared_by(workspace: &Workspace) -> Option<Self> {
        Self::read(workspace.dependency("igo-core")?, &workspace.root)
    }

    /// Reads the dependency on igo-core in the manifest in `folder`.
    fn read(core: &Item, folder: &Path) -> Option<Self> {
        match core.get("path").and_then(Item::as_str) {
            Some(path) => Some(Self::Folder(normalize(&folder.join(path).join("..")))),
            None => Repository::of(core).map(Self::Git),
        }
    }

    /// The folder, if it is a copy that `igo upgrade` may replace.
    pub(crate) fn copy(&self) -> Option<PathBuf> {
        let Self::Folder(folder) = self else { return None };
        let is_copy = folder.ends_with(VENDOR_FOLDER) || folder.join(vendor::CHECKSUMS).exists();
        is_copy.then(|| folder.clone())
    }

    /// Points the dependencies of a new project at this source. A crate that `workspace` declares
    /// with the same source is inherited from there.
    pub(crate) fn apply(&self, project: &mut Project, workspace: Option<&Workspace>) -> Result<()> {
        let top = workspace.map_or(&project.root, |workspace| &workspace.root).clone();
        let declaring = workspace.filter(|found| Self::declared_by(found).as_ref() == Some(self));
        for package in vendor::CRATES {
            let table = if package == "igo-test" { "dev-dependencies" } else { "dependencies" };
            let all = project.manifest[table].as_table_like_mut();
            let Some(dependency) = all.and_then(|all| all.get_mut(package)) else { continue };
            let mut written = InlineTable::new();
            if declaring.is_some_and(|workspace| workspace.dependency(package).is_some()) {
                written.insert("workspace", true.into());
            } else {
                self.write(&mut written, package, &project.root, &top)?;
            }
            if dependency.get("optional").is_some() {
                written.insert("optional", true.into());
            }
            *dependency = Item::Value(Value::InlineTable(written));
        }
        Ok(())
    }

    /// A folder below `top` moves with the project, so it gets a path that is relative to `root`.
    fn write(&self, table: &mut InlineTable, package: &str, root: &Path, top: &Path) -> Result<()> {
        match self {
            Self::Git(repository) => repository.write(table),
            Self::Folder(folder) => {
                let mut path = folder.join(package);
                if folder.starts_with(top) {
                    path = relative(root, &path);
                }
                table.insert("path", path.to_str().context("igo's path is not UTF-8")?.into());
            }
        }
        Ok(())
    }
}

/// The path that leads from the folder `from` to `to`. Both begin in the same place.
pub(crate) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(one, other)| one == other).count();
    let up = from.iter().skip(shared).map(|_| "..".as_ref());
    up.chain(to.iter().skip(shared)).collect()
}
