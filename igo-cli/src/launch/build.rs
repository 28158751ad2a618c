//! Running Cargo to build a project and to query its targets and dependencies.

use std::{
    env,
    io::Read,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Message, MetadataCommand, Target};
use clap::Args;
use igo_project::{Feature, Project};

use super::{group::Group, variables::Variables};

/// The options that are passed on to Cargo.
#[derive(Args, Clone, Default, PartialEq)]
pub(crate) struct Build {
    /// Build with optimizations
    #[arg(long, short)]
    release: bool,
    /// Cargo features to turn on besides the default ones
    #[arg(long, short = 'F', value_name = "LIST")]
    features: Vec<String>,
    /// Turn on every Cargo feature
    #[arg(long)]
    all_features: bool,
    /// Turn off the default Cargo features
    #[arg(long)]
    no_default_features: bool,
    /// Where Cargo builds, if not where it is configured to.
    #[arg(skip)]
    folder: Option<PathBuf>,
    /// Whether Cargo shows only the compiler's warnings and errors.
    #[arg(skip)]
    is_quiet: bool,
}

pub(crate) struct Binaries {
    pub(crate) service: Option<Target>,
    pub(crate) scripts: Vec<Target>,
    /// The folders of the dependencies that are named by path.
    pub(crate) path_dependencies: Vec<PathBuf>,
}

pub(crate) struct Built {
    pub(crate) program: PathBuf,
    /// The project's own Cargo features that are on.
    pub(crate) features: Vec<String>,
    /// Every crate that went into the program.
    pub(crate) artifacts: Vec<Artifact>,
}

impl Built {
    /// Says how to turn on each feature that a setting needs and that this build lacks.
    pub(crate) fn advice_on_features(
        &self,
        project: &Project,
        variables: &Variables,
    ) -> Vec<String> {
        // The app reports settings that cannot be loaded.
        let Ok(settings) = variables.settings(&project.root) else { return Vec::new() };
        // It also gives the advice on TLS itself, since it refuses to start without that feature.
        let needs_no_advice = |feature| {
            feature == Feature::Tls
                || self.artifacts.iter().any(|artifact| provides(artifact, feature))
        };
        settings.features_wanted(needs_no_advice).iter().map(ToString::to_string).collect()
    }
}

pub(crate) fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

impl Binaries {
    pub(crate) fn of(project: &Project) -> Result<Self> {
        let json = output(cargo().args(["metadata", "--no-deps", "--format-version=1"]), project)?;
        let mut packages = MetadataCommand::parse(json)?.packages.into_iter();
        let package = packages.find(|package| package.name == project.name);
        let package = package.context("Cargo does not know this package")?;

        let mut scripts: Vec<_> = package.targets.into_iter().filter(Target::is_bin).collect();
        let is_service = |target: &Target| match &package.default_run {
            Some(name) => target.name == *name,
            None => target.src_path.ends_with("src/main.rs"),
        };
        let service = scripts.iter().position(is_service).map(|index| scripts.remove(index));
        let paths = package.dependencies.into_iter().filter_map(|dependency| dependency.path);
        Ok(Self { service, scripts, path_dependencies: paths.map(Into::into).collect() })
    }

    /// Finds a script by the name of its program, or by that without the package's name in front.
    pub(crate) fn script(&self, project: &Project, name: &str) -> Option<&Target> {
        let exact = self.scripts.iter().find(|script| script.name == name);
        exact.or_else(|| {
            self.scripts.iter().find(|script| project.script_name(&script.name) == name)
        })
    }
}

impl Build {
    pub(crate) fn in_folder(&self, folder: PathBuf) -> Self {
        Self { folder: Some(folder), ..self.clone() }
    }

    pub(crate) fn quiet(&self) -> Self {
        Self { is_quiet: true, ..self.clone() }
    }

    pub(crate) fn service(&self, project: &Project) -> Result<Built> {
        let service = Binaries::of(project)?.service;
        self.binary(project, &service.context("the project has no src/main.rs")?.name)
    }

    pub(crate) fn binary(&self, project: &Project, name: &str) -> Result<Built> {
        let mut build = self.command("build");
        build.args(["--message-format=json-render-diagnostics", "--bin", name]);
        let messages = output(&mut build, project).context("the build failed")?;
        let mut artifacts = Vec::new();
        for message in Message::parse_stream(messages.as_bytes()) {
            if let Ok(Message::CompilerArtifact(artifact)) = message {
                artifacts.push(artifact);
            }
        }
        let mut named = artifacts.iter().filter(|artifact| artifact.target.name == name);
        let program = named
            .find_map(|artifact| Some((artifact.executable.clone()?, artifact.features.clone())));
        let (program, features) = program.context("Cargo built no program")?;
        Ok(Built { program: program.into(), features, artifacts })
    }

    /// Returns the pool features (`db`, `cache`) whose crates this build depends on.
    pub(crate) fn pools(&self, project: &Project) -> Result<Vec<Feature>> {
        let mut tree = cargo();
        tree.args(["tree", "--edges=normal", "--prefix=none"]).args(self.feature_flags());
        let tree = output(&mut tree, project)?;
        let linked = |pool: &Feature| {
            tree.lines().any(|line| line.split(' ').next() == Some(pool.package()))
        };
        Ok([Feature::Db, Feature::Cache].into_iter().filter(linked).collect())
    }

    /// Returns the project's own Cargo features that this build has.
    pub(crate) fn enabled_features(&self, project: &Project) -> Result<Vec<String>> {
        let mut tree = cargo();
        tree.args(["tree", "--edges=normal", "--depth=0", "--format={f}"]);
        let list = output(tree.args(self.feature_flags()), project)?;
        Ok(list.trim().split(',').map(str::to_owned).collect())
    }

    pub(crate) fn command(&self, verb: &str) -> Command {
        let mut command = cargo();
        command.arg(verb);
        if self.is_quiet {
            command.arg("--quiet");
        }
        if self.release {
            command.arg("--release");
        }
        if let Some(folder) = &self.folder {
            command.env("CARGO_TARGET_DIR", folder).env("CARGO_BUILD_BUILD_DIR", folder);
        }
        command.args(self.feature_flags());
        command
    }

    fn feature_flags(&self) -> Vec<String> {
        let mut flags: Vec<_> =
            self.features.iter().map(|list| format!("--features={list}")).collect();
        if self.all_features {
            flags.push("--all-features".into());
        }
        if self.no_default_features {
            flags.push("--no-default-features".into());
        }
        flags
    }
}

/// Whether `artifact` is the crate of igo's that gives a build `feature`, however the manifest asks
/// for it.
fn provides(artifact: &Artifact, feature: Feature) -> bool {
    let library = &artifact.target.name;
    if feature.is_forwarded() {
        library.starts_with("igo_") && artifact.features.iter().any(|name| name == feature.name())
    } else {
        *library == feature.package().replace('-', "_")
    }
}

/// Runs Cargo and returns its standard output. Its progress and errors go straight to the terminal.
fn output(command: &mut Command, project: &Project) -> Result<String> {
    command.current_dir(&project.root).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut cargo = Group::spawn(command).context("cannot run cargo")?;
    let mut text = String::new();
    cargo.stdout.take().expect("piped above").read_to_string(&mut text)?;
    let status = cargo.wait()?;
    ensure!(status.success(), "cargo ended with {status}");
    Ok(text)
}
