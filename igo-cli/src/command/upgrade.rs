//! `igo upgrade`.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use igo_project::{Project, TextFile, VENDOR_FOLDER, Workspace, plain};
use toml_edit::{
    DocumentMut, Item, KeyMut,
    visit_mut::{self, VisitMut},
};

use crate::{
    say,
    scaffold::{
        git::Repository,
        lock_file,
        rollback::Rollback,
        source::{Source, relative},
        vendor,
    },
};

#[derive(Args)]
pub(crate) struct Upgrade {
    /// Discard edits in third_party/igo, and accept an older release
    #[arg(long)]
    force: bool,
    /// For a project that takes igo from git: the commit, tag or branch to move to
    #[arg(long)]
    rev: Option<String>,
}

/// The packages that are upgraded together.
struct Packages {
    source: Option<Source>,
    /// The folder of their lock file.
    top: PathBuf,
    /// The folders of their manifests.
    folders: Vec<PathBuf>,
}

impl Upgrade {
    pub(crate) fn run(self) -> Result<()> {
        let packages = Packages::find()?;
        if let Some(Source::Git(repository)) = &packages.source {
            return self.follow(repository, &packages);
        }
        ensure!(self.rev.is_none(), "--rev is for a project that takes igo from a git repository");
        let Some(copy) = packages.source.as_ref().and_then(Source::copy) else {
            bail!(
                "this project does not take igo from {VENDOR_FOLDER} or from git: update the source \
                 that Cargo.toml names, and run `cargo update --workspace`"
            );
        };
        let shown = plain(&relative(&packages.top, &copy).to_string_lossy());
        // Other projects may share the copy through a link, which has to stay one.
        let folder = copy.canonicalize().unwrap_or(copy);
        if !self.replace(&folder, &shown)? {
            say::status("Fresh", format_args!("{shown} is up to date"));
            return Ok(());
        }
        say::status("Upgraded", format_args!("{shown} to igo {}", env!("CARGO_PKG_VERSION")));
        // The lock file has the old version of igo, so a build with `--locked` would fail.
        if packages.top.join("Cargo.lock").exists() {
            lock_file::refresh_or_warn(&packages.top);
        }
        Ok(())
    }

    /// Replaces the copy in `folder` by the bundled one. Returns whether the two differed.
    fn replace(&self, folder: &Path, shown: &str) -> Result<bool> {
        let parent = folder.parent().context("the copy of igo has no folder")?;
        fs::create_dir_all(parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        let fresh = scratch.path().join("new");
        vendor::write(&fresh)?;

        if folder.exists() {
            if vendor::is_same(folder, &fresh)? {
                return Ok(false);
            }
            if !self.force {
                vendor::check_replaceable(folder, shown).context("nothing was changed")?;
            }
            fs::rename(folder, scratch.path().join("old"))?;
        }
        fs::rename(fresh, folder)?;
        Ok(true)
    }

    /// Moves to `--rev`, or else to the newest commit of the branch.
    fn follow(&self, current: &Repository, packages: &Packages) -> Result<()> {
        if let (None, Some(pin)) = (&self.rev, current.pin()) {
            let advice = "To move it, run `igo upgrade --rev REV`";
            say::status("Pinned", format_args!("Cargo.toml keeps igo at {}. {advice}", plain(pin)));
            return Ok(());
        }
        let before = locked_commit(&packages.top);
        let mut rollback = Rollback::default();
        rollback.note(&packages.top.join("Cargo.lock"))?;
        if let Some(revision) = &self.rev {
            let wanted = current.at(revision)?;
            for folder in &packages.folders {
                let manifest = folder.join("Cargo.toml");
                rollback.note(&manifest)?;
                repoint(&manifest, &wanted)?;
            }
        }
        current.lock(&packages.top, "igo-core").context("nothing was changed")?;
        rollback.keep_changes();

        let commit = locked_commit(&packages.top).context("Cargo.lock names no commit of igo")?;
        if before.as_ref() == Some(&commit) {
            say::status("Fresh", format_args!("igo is up to date, at commit {commit}"));
        } else {
            say::status("Upgraded", format_args!("igo to commit {commit}"));
        }
        Ok(())
    }
}

impl Packages {
    /// Those of the workspace that the project here is in. A workspace's root need not be a project.
    fn find() -> Result<Self> {
        let project = match Project::find() {
            Ok(project) => project,
            Err(error) => {
                let workspace = Workspace::around(&env::current_dir()?)?;
                let packages = workspace.map(|found| Self::of(&found, Source::in_use(&found)));
                return packages.filter(|packages| packages.source.is_some()).ok_or(error);
            }
        };
        let workspace = project.workspace()?;
        let source = Source::of(&project, workspace.as_ref());
        let mut packages = match &workspace {
            Some(workspace) => Self::of(workspace, source),
            None => Self { source, top: project.root.clone(), folders: Vec::new() },
        };
        if !packages.folders.contains(&project.root) {
            packages.folders.push(project.root);
        }
        Ok(packages)
    }

    fn of(workspace: &Workspace, source: Option<Source>) -> Self {
        Self { source, top: workspace.root.clone(), folders: workspace.folders() }
    }
}

fn locked_commit(top: &Path) -> Option<String> {
    let source = lock_file::of_core(top, "source")?;
    let (_, commit) = source.rsplit_once('#')?;
    Some(plain(commit.get(..10)?))
}

/// Gives each dependency on `repository` that repository's revision.
fn repoint(manifest: &Path, repository: &Repository) -> Result<()> {
    struct Repoint<'a>(&'a Repository);

    impl VisitMut for Repoint<'_> {
        fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
            if !self.0.is_source_of(item) {
                visit_mut::visit_table_like_kv_mut(self, key, item);
            } else if let Some(dependency) = item.as_inline_table_mut() {
                self.0.write(dependency);
                dependency.fmt();
            } else if let Some(dependency) = item.as_table_mut() {
                self.0.write(dependency);
            }
        }
    }

    let mut file = TextFile::read(manifest)?;
    let mut document: DocumentMut = file.text.parse()?;
    Repoint(repository).visit_document_mut(&mut document);
    let text = document.to_string();
    if text != file.text {
        file.text = text;
        file.save()?;
    }
    Ok(())
}
