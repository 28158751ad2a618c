//! `igo run`, `igo exec` and `igo test`.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::Target;
use clap::Args;
use igo_project::{Project, plain};

use crate::{
    build::{Binaries, Build},
    group::Group,
    local::{self, Servers},
    variables::{Purpose, Variables},
    watch,
};

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    build: Build,
    /// Rebuild when a file changes, and swap the new build in without failing a request
    #[arg(long, short)]
    watch: bool,
    /// Arguments for the service
    #[arg(last = true)]
    args: Vec<OsString>,
}

impl Run {
    pub(crate) fn run(self, project: &Project) -> Result<ExitCode> {
        if self.watch {
            return watch::run(project, &self.build, &self.args);
        }
        let mut variables = Variables::of(&project.root, Purpose::Development)?;
        let built = self.build.service(project)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Development, &mut variables)?;
        servers.announce();
        local::migrate_at_start(project, &mut variables)?;
        Err(replace_this_process(project, &built.program, &self.args, &variables, servers))
    }
}

#[derive(Args)]
pub(crate) struct Exec {
    #[command(flatten)]
    build: Build,
    /// The script's name and arguments. It runs in the project's folder
    #[arg(trailing_var_arg = true, value_name = "SCRIPT [ARGS]")]
    words: Vec<OsString>,
}

impl Exec {
    pub(crate) fn run(self, project: &Project) -> Result<()> {
        let scripts = Binaries::of(project)?.scripts;
        let Some((name, args)) = self.words.split_first() else {
            anstream::println!("{}", list(&scripts));
            return Ok(());
        };
        let Some(script) = scripts.iter().find(|script| *name == *script.name) else {
            bail!("there is no script named {name:?}.\n{}", list(&scripts));
        };
        let args = args.strip_prefix(&["--".into()]).unwrap_or(args);
        if script.name == "migrate" && !args.is_empty() {
            refuse_if_arguments_are_ignored(script)?;
        }
        let mut variables = Variables::of(&project.root, Purpose::Development)?;
        let built = self.build.binary(project, &script.name)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Development, &mut variables)?;
        if script.name != "migrate" {
            local::migrate_at_start(project, &mut variables)?;
        }
        Err(replace_this_process(project, &built.program, args, &variables, servers))
    }
}

/// Fails if `migrate` is the script that the first release generated. That script ignores its
/// arguments, so it would apply the migrations even for `--help`.
fn refuse_if_arguments_are_ignored(migrate: &Target) -> Result<()> {
    let source = fs::read_to_string(&migrate.src_path).unwrap_or_default();
    let reads_them = ["args", "parse"].iter().any(|word| source.contains(word));
    ensure!(
        reads_them || !source.contains(r#"db.migrate("migrations")"#),
        "this project's migrate script takes no arguments, so nothing was applied. For --status, \
         make the body of its main: igo_db::migrate_script(\"main\", \"migrations\")"
    );
    Ok(())
}

/// Each script with the first line of its documentation.
fn list(scripts: &[Target]) -> String {
    if scripts.is_empty() {
        return "The project has no scripts. Add one as src/bin/NAME.rs.".into();
    }
    let width = scripts.iter().map(|script| script.name.len()).max().unwrap_or_default();
    scripts.iter().fold("Scripts:".into(), |list, script| {
        let source = fs::read_to_string(&script.src_path).unwrap_or_default();
        let about = source.lines().find_map(|line| Some(line.split_once("//!")?.1.trim()));
        format!("{list}\n  {:width$}  {}", script.name, plain(about.unwrap_or_default()))
    })
}

/// Replaces this process with `program`, using `exec`. With no process in between, each signal
/// arrives once and the exit code is the app's own. Returns only if the program cannot be run.
fn replace_this_process(
    project: &Project,
    program: &Path,
    args: &[OsString],
    variables: &Variables,
    servers: Servers,
) -> anyhow::Error {
    let mut app = Command::new(program);
    variables.apply(app.args(args).current_dir(&project.root));
    servers.hand_to(&mut app);
    anyhow::Error::new(app.exec()).context(format!("cannot run {}", program.display()))
}

#[derive(Args)]
pub(crate) struct Test {
    #[command(flatten)]
    build: Build,
    /// Passed to `cargo test`
    #[arg(allow_hyphen_values = true, value_name = "CARGO_ARGS")]
    args: Vec<OsString>,
}

impl Test {
    pub(crate) fn run(mut self, project: &Project) -> Result<ExitCode> {
        // clap consumes a leading `--`, but Cargo needs it, so put it back.
        if !self.args.contains(&"--".into()) && env::args_os().any(|word| word == "--") {
            self.args.insert(0, "--".into());
        }
        let mut variables = Variables::of(&project.root, Purpose::Test)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Test, &mut variables)?;
        servers.announce();
        local::migrate_at_start(project, &mut variables)?;
        let mut test = self.build.command("test");
        variables.apply(test.args(&self.args).current_dir(&project.root).stdin(Stdio::null()));
        let status = Group::spawn(&mut test).context("cannot run cargo")?.wait()?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}
