//! `igo run`, `igo exec` and `igo test`.

use std::{
    convert::Infallible,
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

use crate::{
    build::{Binaries, Build},
    group::Group,
    local::{Data, Servers},
    project::Project,
    say,
    settings::absolute_config,
};

#[derive(Args)]
pub(crate) struct Run {
    #[command(flatten)]
    build: Build,
    /// Passed to the service
    #[arg(last = true)]
    args: Vec<OsString>,
}

impl Run {
    pub(crate) fn run(self, project: &Project) -> Result<Infallible> {
        let built = self.build.service(project)?;
        let servers = Servers::start(project, &self.build, Data::Kept, env::var_os("IGO_ENV"))?;
        become_app(project, &built.program, &self.args, servers)
    }
}

#[derive(Args)]
pub(crate) struct Exec {
    #[command(flatten)]
    build: Build,
    /// The script's name, and what is passed to it. It runs in the project's folder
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
        let built = self.build.binary(project, &script.name)?;
        let mut servers = Servers::start(project, &self.build, Data::Kept, env::var_os("IGO_ENV"))?;
        if script.name == "migrate" {
            servers.leave_unmigrated();
        }
        match become_app(project, &built.program, args, servers)? {}
    }
}

/// The script that the first release generated would apply the migrations even for `--help`.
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
        format!("{list}\n  {:width$}  {}", script.name, say::plain(about.unwrap_or_default()))
    })
}

/// With no process in between, signals arrive once and the exit code is the app's.
fn become_app(
    project: &Project,
    program: &Path,
    args: &[OsString],
    servers: Servers,
) -> Result<Infallible> {
    let mut app = Command::new(program);
    app.args(args).current_dir(&project.root).envs(absolute_config()?);
    servers.bequeath(&mut app);
    Err(app.exec()).with_context(|| format!("cannot run {}", program.display()))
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
        // clap takes a leading `--` for its own, and Cargo needs it.
        if !self.args.contains(&"--".into()) && env::args_os().any(|word| word == "--") {
            self.args.insert(0, "--".into());
        }
        let environment = env::var_os("IGO_ENV").unwrap_or("test".into());
        let servers =
            Servers::start(project, &self.build, Data::Throwaway, Some(environment.clone()))?;
        let mut test = self.build.command("test");
        test.args(&self.args).current_dir(&project.root).stdin(Stdio::null());
        test.env("IGO_ENV", environment).envs(absolute_config()?).envs(servers.variables());
        let status = Group::spawn(&mut test).context("cannot run cargo")?.wait()?;
        Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}
