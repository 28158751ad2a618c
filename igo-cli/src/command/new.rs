//! `igo new`.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use igo_project::{Feature, Project, VENDOR_FOLDER};

use crate::{
    say,
    scaffold::{
        default_features, lock_file, lock_wait, migration_job::MIGRATION_JOB, name,
        template::Template, vendor,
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

        // If Cargo cannot do this offline, the first build does it.
        lock_file::refresh(Path::new(name));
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
        lock_file::write(&root)?;

        let mut project = Project::at(&root)?.context("the template is no igo project")?;
        if !serves_http {
            default_features::turn_off(&mut project, Feature::Http)?;
        }
        for feature in &self.features {
            default_features::turn_on(&mut project, *feature)?;
        }
        if !project.has(Feature::Db) {
            fs::remove_file(root.join(MIGRATION_JOB))?;
        }
        lock_wait::follow_db(&project)?;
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
            if let Some(git) = &self.git {
                dependency.insert("git", git.into());
            }
            if let Some(rev) = &self.rev {
                dependency.insert("rev", rev.into());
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
        if let Some(workspace) = project.manifest["workspace"].as_table_like_mut() {
            workspace.remove("exclude");
        }
        Ok(())
    }
}

fn is_option(key: &str) -> bool {
    matches!(key, "features" | "optional")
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
