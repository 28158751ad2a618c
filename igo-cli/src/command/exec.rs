//! `igo exec`.

use std::{ffi::OsString, fs};

use anyhow::{Result, bail};
use cargo_metadata::Target;
use clap::Args;
use igo_project::{Project, plain};

use crate::{
    compat,
    launch::{
        build::{Binaries, Build},
        variables::{Purpose, Variables},
    },
    local::{self, Servers},
};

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
        let is_migrate = script.name == "migrate";
        if is_migrate && !args.is_empty() {
            compat::refuse_arguments_if_ignored(script.src_path.as_std_path())?;
        }
        let mut variables = Variables::of(&project.root, Purpose::Development)?;
        let built = self.build.binary(project, &script.name)?;
        let pools = self.build.pools(project)?;
        let servers = Servers::start(project, &pools, Purpose::Development, &mut variables)?;
        if !is_migrate {
            local::migrate_at_start(project, &mut variables)?;
        }
        let mut command = variables.command(&built.program, &project.root);
        Err(servers.exec(command.args(args)))
    }
}

/// Each script with the first line of its documentation.
fn list(scripts: &[Target]) -> String {
    if scripts.is_empty() {
        return "The project has no scripts. Add one as src/bin/NAME.rs.".into();
    }
    let width = scripts.iter().map(|script| script.name.len()).max().unwrap_or_default();
    let mut list = String::from("Scripts:");
    for script in scripts {
        let source = fs::read_to_string(&script.src_path).unwrap_or_default();
        let about = source.lines().find_map(|line| Some(line.split_once("//!")?.1.trim()));
        list += &format!("\n  {:width$}  {}", script.name, plain(about.unwrap_or_default()));
    }
    list
}
