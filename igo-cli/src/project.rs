//! The project around the working folder, as its manifest describes it.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use toml_edit::{DocumentMut, Item};

use crate::{
    layout::{Feature, VENDOR_FOLDER},
    text_file::TextFile,
};

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    pub(crate) name: String,
    pub(crate) manifest: DocumentMut,
    file: TextFile,
}

impl Project {
    /// The nearest package, here or above, that depends on igo.
    pub(crate) fn find() -> Result<Self> {
        let here = env::current_dir().context("cannot tell the working folder")?;
        let vendored = |folder: &Path| folder.ancestors().any(|up| up.ends_with(VENDOR_FOLDER));
        for folder in here.ancestors().filter(|folder| !vendored(folder)) {
            if folder.join("Cargo.toml").is_file()
                && let Some(project) = Self::at(folder)?
            {
                return Ok(project);
            }
        }
        bail!(
            "there is no igo project in {} or above it: no Cargo.toml depends on igo-core. \
             `igo new NAME` makes one.",
            here.display()
        )
    }

    pub(crate) fn at(root: &Path) -> Result<Option<Self>> {
        let path = root.join("Cargo.toml");
        let file = TextFile::read(&path)?;
        let manifest: DocumentMut =
            file.text.parse().with_context(|| format!("{} is not valid", path.display()))?;
        let get = |table: &str, key: &str| manifest.get(table)?.get(key);
        let name = get("dependencies", "igo-core").and(get("package", "name"));
        let name = name.and_then(Item::as_str).map(str::to_owned);
        Ok(name.map(|name| Self { root: root.to_owned(), name, manifest, file }))
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        self.file.text = self.manifest.to_string();
        self.file.save()
    }

    pub(crate) fn declares(&self, feature: Feature) -> bool {
        self.feature(feature.name()).is_some()
    }

    /// Whether a feature is on by default. If the project does not declare it, its dependencies decide.
    pub(crate) fn has(&self, feature: Feature) -> bool {
        let dependency = self.manifest["dependencies"].get(feature.package());
        if feature.is_forwarded() {
            let listed = dependency.and_then(|it| it.get("features")?.as_array());
            if listed.into_iter().flatten().any(|it| it.as_str() == Some(feature.name())) {
                return true;
            }
        } else if !self.declares(feature) {
            return dependency.is_some();
        }
        let mut reached = vec!["default"];
        let mut next = 0;
        while let Some(list) = reached.get(next).map(|name| self.feature(name)) {
            for name in list.into_iter().flatten().filter_map(toml_edit::Value::as_str) {
                if !reached.contains(&name) {
                    reached.push(name);
                }
            }
            next += 1;
        }
        reached.contains(&feature.name())
    }

    fn feature(&self, name: &str) -> Option<&toml_edit::Array> {
        self.manifest.get("features")?.get(name)?.as_array()
    }
}

/// A project's name as Kubernetes and Compose accept it.
pub(crate) fn kube_name(name: &str) -> String {
    name.replace('_', "-")
}
