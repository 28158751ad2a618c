//! `igo new`.

mod name;
mod template;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use igo_project::{Feature, Project, VENDOR_FOLDER};

use self::template::Template;
use crate::{build::cargo, default_features, say, vendor};

/// The versions that igo was tested with.
const LOCK: &str = include_str!("../../bundle/Cargo.lock.in");
const MIGRATION_JOB: &str = "deploy/migrate.yaml";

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
    /// Depend on igo in this git repository, instead of a copy in third_party/igo
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
    /// The commit, tag or branch of --git
    #[arg(long, requires = "git")]
    rev: Option<String>,
    /// Depend on igo in this checkout, instead of a copy in third_party/igo
    #[arg(long, value_name = "DIR")]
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
        // Generate into a temporary folder and rename it, so that a failure leaves no partial
        // project.
        let scratch = tempfile::Builder::new().prefix(".igo-new-").tempdir_in(".");
        let scratch = scratch.context("cannot write to the working folder")?;
        let draft = self.draft(scratch.path())?;
        fs::rename(draft, name).with_context(|| format!("cannot create {name}"))?;
        drop(scratch);

        prune_lock(Path::new(name));
        init_git(Path::new(name));
        say::status("Created", name);
        anstream::println!(
            "\nNext:\n  cd {name}\n  igo run      # Ctrl-C shuts it down gracefully\n  igo test\n  \
             igo drill    # tests a shutdown under load"
        );
        Ok(())
    }

    fn draft(&self, scratch: &Path) -> Result<PathBuf> {
        let serves_http = !self.no_default_features || self.features.contains(&Feature::Http);
        let vendored = self.git.is_none() && self.path.is_none();
        let root = Template { name: &self.name, serves_http, vendored }.render(scratch)?;
        fs::write(root.join("Cargo.lock"), LOCK)?;

        let mut project = Project::at(&root)?.context("the template is no igo project")?;
        default_features::set(&mut project, Feature::Http, serves_http)?;
        for feature in &self.features {
            default_features::set(&mut project, *feature, true)?;
        }
        if !project.has(Feature::Db) {
            fs::remove_file(root.join(MIGRATION_JOB))?;
        }
        if vendored {
            vendor::write(&root.join(VENDOR_FOLDER))?;
        } else {
            self.redirect(&mut project)?;
        }
        project.save()?;
        Ok(root)
    }

    /// Points the dependencies at `--git` or `--path`.
    fn redirect(&self, project: &mut Project) -> Result<()> {
        for package in vendor::CRATES {
            let table = if package == "igo-test" { "dev-dependencies" } else { "dependencies" };
            let Some(dependency) =
                project.manifest[table].as_table_like_mut().and_then(|all| all.get_mut(package))
            else {
                continue;
            };
            let dependency = dependency.as_inline_table_mut();
            let dependency = dependency.context("the template's dependencies have changed")?;
            dependency.remove("path");
            for (key, text) in [("git", &self.git), ("rev", &self.rev)] {
                dependency.extend(text.as_ref().map(|text| (key, text)));
            }
            if let Some(checkout) = &self.path {
                let path = std::path::absolute(checkout.join(package))?;
                let found = path.join("Cargo.toml").is_file();
                ensure!(
                    found,
                    "{} is not a checkout of igo: it has no {package}",
                    checkout.display()
                );
                dependency.insert("path", path.to_str().context("--path is not UTF-8")?.into());
            }
            dependency.sort_values_by(|a, _, b, _| is_option(a).cmp(&is_option(b)));
            dependency.fmt();
        }
        project.manifest["workspace"].as_table_like_mut().map(|table| table.remove("exclude"));
        Ok(())
    }
}

fn is_option(key: &str) -> bool {
    matches!(key, "features" | "optional")
}

/// Adds the Kubernetes migration Job if `db` is on. If `db` is off, removes the Job unless it has
/// been edited.
pub(crate) fn follow_db(project: &Project) -> Result<()> {
    if !project.root.join("deploy/kubernetes.yaml").exists() {
        return Ok(());
    }
    let scratch = tempfile::tempdir()?;
    let template = Template { name: &project.name, serves_http: true, vendored: true };
    let generated = fs::read(template.render(scratch.path())?.join(MIGRATION_JOB))?;
    let path = project.root.join(MIGRATION_JOB);
    if project.has(Feature::Db) && !path.exists() {
        fs::write(path, generated)?;
        say::status("Added", MIGRATION_JOB);
    } else if !project.has(Feature::Db) && fs::read(&path).is_ok_and(|found| found == generated) {
        fs::remove_file(path)?;
        say::status("Removed", MIGRATION_JOB);
    }
    Ok(())
}

/// Adapts the copy of igo's lock file to the project. If Cargo cannot do that offline, the first
/// build does it.
fn prune_lock(root: &Path) {
    let _left_to_the_build =
        cargo().args(["update", "--workspace", "--offline"]).current_dir(root).output();
}

/// As with `cargo new`, a project inside a repository becomes part of it.
fn init_git(root: &Path) {
    let git = |args: &[&str]| {
        let outcome = Command::new("git").args(args).current_dir(root).output();
        outcome.ok().and_then(|outcome| outcome.status.code())
    };
    let in_repository = git(&["check-ignore", "--quiet", "."]) == Some(1);
    if !in_repository && git(&["init", "--quiet"]) != Some(0) {
        say::warning("`git init` failed, so the project has no repository yet");
    }
}
