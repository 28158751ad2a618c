//! `igo new`.

use std::{
    env, fs, io,
    path::{self, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use igo_project::{Feature, Project, VENDOR_FOLDER, Workspace, normalize};

use crate::{
    say,
    scaffold::{
        default_features,
        git::Repository,
        lock_file, lock_wait, member,
        migration_job::MIGRATION_JOB,
        name,
        rollback::Rollback,
        source::{Source, relative},
        template::Template,
        vendor,
    },
};

#[derive(Args)]
pub(crate) struct New {
    /// The name of the package, and of the folder to create for it
    name: String,
    /// Features to turn on besides http
    #[arg(long, short = 'F', value_delimiter = ',', num_args = 1, value_name = "LIST")]
    features: Vec<Feature>,
    /// Leave http off, for a worker
    #[arg(long)]
    no_default_features: bool,
    /// Leave the example out, and keep the hooks, the error type and the deployment files
    #[arg(long)]
    bare: bool,
    /// Depend on igo in this git repository, instead of a copy in third_party/igo
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
    /// The commit, tag or branch of --git
    #[arg(long, requires = "git")]
    rev: Option<String>,
    /// Depend on igo in this checkout, instead of a copy in third_party/igo
    #[arg(long, value_name = "DIR", conflicts_with = "rev")]
    path: Option<PathBuf>,
}

impl New {
    pub(crate) fn run(self) -> Result<()> {
        let name = &self.name;
        name::check(name)?;
        match fs::read_dir(name).map(|mut entries| entries.next()) {
            Ok(None) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            _ => bail!("{name} already exists here, and is not an empty folder"),
        }
        let root = env::current_dir().context("cannot tell the working folder")?.join(name);
        let mut workspace = member::workspace_for(&root)?;
        if let Some(workspace) = &workspace {
            member::check(workspace, name, &root)?;
        }
        // The lock file and the copy of igo are in this folder.
        let top = workspace.as_ref().map_or(&root, |workspace| &workspace.root).clone();
        let source = self.source(&top, workspace.as_ref())?;

        let mut rollback = Rollback::default();
        rollback.note(&root)?;
        let project = self.generate(&root, &source, workspace.as_ref());
        let project = project.with_context(|| format!("cannot create {name}"))?;
        if let Some(copy) = source.copy() {
            provide_copy(&copy, &mut rollback)?;
        }
        if let (Some(workspace), Source::Folder(folder)) = (&mut workspace, &source) {
            rollback.note(&top.join("Cargo.toml"))?;
            member::exclude(workspace, folder)?;
        }
        if let Some(workspace) = &workspace {
            member::ignore_builds(workspace, &mut rollback)?;
        }
        rollback.note(&top.join("Cargo.lock"))?;
        lock(&top, &source)?;
        lock_wait::follow_db(&project)?;
        rollback.keep_changes();

        if workspace.is_some() {
            say::status("Created", format_args!("{name}, as a member of {}", top.display()));
        } else {
            init_git(&root);
            say::status("Created", name);
        }
        anstream::println!(
            "\nNext:\n  cd {name}\n  igo run      # Ctrl-C shuts it down gracefully\n  igo test\n  \
             igo drill    # tests a shutdown under load"
        );
        Ok(())
    }

    /// The source that the options name, or else the one that the workspace uses, or else a copy.
    fn source(&self, top: &Path, workspace: Option<&Workspace>) -> Result<Source> {
        match (self.named_source()?, workspace.and_then(Source::in_use)) {
            (Some(named), Some(in_use)) if named != in_use => bail!(
                "the workspace takes igo from another source, and its members share one. Leave out \
                 --git, --rev and --path"
            ),
            (Some(source), _) | (None, Some(source)) => Ok(source),
            (None, None) => Ok(Source::Folder(top.join(VENDOR_FOLDER))),
        }
    }

    fn named_source(&self) -> Result<Option<Source>> {
        if let Some(url) = &self.git {
            let mut repository = Repository::parse(url)?;
            if let Some(revision) = &self.rev {
                repository = repository.at(revision)?;
            }
            return Ok(Some(Source::Git(repository)));
        }
        let Some(checkout) = &self.path else { return Ok(None) };
        for package in vendor::CRATES {
            let found = checkout.join(package).join("Cargo.toml").is_file();
            ensure!(found, "{} is not a checkout of igo: it has no {package}", checkout.display());
        }
        Ok(Some(Source::Folder(normalize(&path::absolute(checkout)?))))
    }

    fn generate(
        &self,
        root: &Path,
        source: &Source,
        workspace: Option<&Workspace>,
    ) -> Result<Project> {
        let template = Template {
            name: self.name.clone(),
            serves_http: !self.no_default_features || self.features.contains(&Feature::Http),
            has_example: !self.bare,
            copy: source.copy().map(|copy| relative(root, &copy)),
            member_folder: workspace.map(|workspace| relative(&workspace.root, root)),
        };
        template.write(root)?;

        let mut project = Project::at(root)?.context("the template is no igo project")?;
        if !template.serves_http {
            default_features::turn_off(&mut project, Feature::Http)?;
        }
        for feature in &self.features {
            default_features::turn_on(&mut project, *feature)?;
        }
        if !project.has(Feature::Db) {
            fs::remove_file(root.join(MIGRATION_JOB))?;
        }
        source.apply(&mut project, workspace)?;
        project.save()?;
        Ok(project)
    }
}

/// Writes the copy of igo, unless it is there already.
fn provide_copy(copy: &Path, rollback: &mut Rollback) -> Result<()> {
    if copy.exists() {
        let shown = copy.display();
        ensure!(!vendor::is_older(copy)?, "{shown} is an older igo. Run `igo upgrade` first");
        return Ok(());
    }
    rollback.note(copy.parent().context("the copy of igo has no folder")?)?;
    rollback.note(copy)?;
    vendor::write(copy)
}

/// Writes the lock file in `top`, or adds the new package to it.
fn lock(top: &Path, source: &Source) -> Result<()> {
    let is_new = !top.join("Cargo.lock").exists();
    if is_new {
        lock_file::write(top)?;
    }
    match source {
        Source::Git(repository) => repository.lock(top, "--workspace")?,
        Source::Folder(_) if is_new => {
            // If Cargo cannot do this offline, the first build does it.
            lock_file::refresh(top);
        }
        Source::Folder(_) => lock_file::refresh_or_warn(top),
    }
    Ok(())
}

/// As with `cargo new`, a project inside a repository becomes part of it.
fn init_git(root: &Path) {
    let git = |args: &[&str]| {
        let outcome = Command::new("git").args(args).current_dir(root).output();
        outcome.ok().and_then(|outcome| outcome.status.code())
    };
    // `check-ignore` exits with 1 only inside a repository that does not ignore the folder.
    let in_repository = git(&["check-ignore", "--quiet", "."]) == Some(1);
    if !in_repository && git(&["init", "--quiet"]) != Some(0) {
        say::warning("`git init` failed, so the project has no repository yet");
    }
}
