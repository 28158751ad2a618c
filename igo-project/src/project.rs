//! The project around the working folder, as its manifest describes it.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{DocumentMut, Item};

use crate::{Feature, TextFile, VENDOR_FOLDER, Workspace, normalize, plain};

/// A Cargo package that depends on igo-core.
#[derive(Debug)]
pub struct Project {
    /// The folder of its `Cargo.toml`.
    pub root: PathBuf,
    /// The package's name.
    pub name: String,
    /// The content of its `Cargo.toml`. [`save`](Self::save) writes changes back.
    pub manifest: DocumentMut,
    file: TextFile,
}

impl Project {
    /// The nearest package, here or above, that depends on igo.
    pub fn find() -> Result<Self> {
        let here = env::current_dir().context("cannot tell the working folder")?;
        let vendored = |folder: &Path| folder.ancestors().any(|up| up.ends_with(VENDOR_FOLDER));
        for folder in here.ancestors().filter(|folder| !vendored(folder)) {
            if folder.join("Cargo.toml").is_file()
                && let Some(project) = Self::at(folder)?
            {
                return Ok(project);
            }
        }
        let folders = Workspace::around(&here)?.map(|found| found.folders()).unwrap_or_default();
        let is_project = |folder: &&PathBuf| matches!(Self::at(folder), Ok(Some(_)));
        let members: Vec<_> = folders
            .iter()
            .filter(is_project)
            .map(|folder| plain(&folder.to_string_lossy()))
            .collect();
        ensure!(members.is_empty(), "run this in the folder of a member: {}", members.join(", "));
        bail!(
            "there is no igo project in {} or above it: no Cargo.toml depends on igo-core. \
             `igo new NAME` makes one.",
            here.display()
        )
    }

    /// Reads the package in `root`. Returns `None` if it does not depend on igo.
    pub fn at(root: &Path) -> Result<Option<Self>> {
        let path = root.join("Cargo.toml");
        let file = TextFile::read(&path)?;
        let manifest: DocumentMut =
            file.text.parse().with_context(|| format!("{} is not valid", path.display()))?;
        let get = |table: &str, key: &str| manifest.get(table)?.get(key);
        if get("dependencies", "igo-core").is_none() {
            return Ok(None);
        }
        let name = get("package", "name").and_then(Item::as_str).map(str::to_owned);
        Ok(name.map(|name| Self { root: root.to_owned(), name, manifest, file }))
    }

    /// The workspace that Cargo builds this package in. Its root may be the package's own.
    pub fn workspace(&self) -> Result<Option<Workspace>> {
        match self.manifest["package"].get("workspace").and_then(Item::as_str) {
            Some(named) => Workspace::at(&normalize(&self.root.join(named))),
            None => Workspace::around(&self.root),
        }
    }

    /// Writes the manifest back.
    pub fn save(&mut self) -> Result<()> {
        self.file.text = self.manifest.to_string();
        self.file.save()
    }

    /// The name of the script that the program `name` is. In a workspace, a script's program has the
    /// package's name in front, as `shop-migrate` has.
    pub fn script_name<'a>(&self, name: &'a str) -> &'a str {
        let rest = name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('-'));
        rest.unwrap_or(name)
    }

    /// Whether the manifest lists `feature` under `[features]`.
    pub fn declares(&self, feature: Feature) -> bool {
        self.feature(feature.name()).is_some()
    }

    /// Whether a feature is on by default. If the project does not declare it, its dependencies decide.
    pub fn has(&self, feature: Feature) -> bool {
        let dependency = self.manifest["dependencies"].get(feature.package());
        if feature.is_forwarded() {
            let listed = dependency.and_then(|dependency| dependency.get("features")?.as_array());
            if listed.into_iter().flatten().any(|name| name.as_str() == Some(feature.name())) {
                return true;
            }
        } else if !self.declares(feature) {
            return dependency.is_some();
        }
        self.default_features().contains(feature.name())
    }

    /// The features that `default` turns on, directly or through others.
    fn default_features(&self) -> BTreeSet<&str> {
        let mut reached = BTreeSet::new();
        let mut pending = vec!["default"];
        while let Some(name) = pending.pop() {
            if reached.insert(name) {
                let listed = self.feature(name).into_iter().flatten();
                pending.extend(listed.filter_map(toml_edit::Value::as_str));
            }
        }
        reached
    }

    fn feature(&self, name: &str) -> Option<&toml_edit::Array> {
        self.manifest.get("features")?.get(name)?.as_array()
    }
}

/// A project's name as Kubernetes and Compose accept it.
pub fn kube_name(name: &str) -> String {
    name.replace('_', "-")
}
