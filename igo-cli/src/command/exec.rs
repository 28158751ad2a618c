//! `igo exec`.

use std::{ffi::OsString, fs};

use anyhow::{Result, bail};
use cargo_metadata::Target;
use clap::{Args, ValueEnum};
use igo_project::{Feature, Project, plain};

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
        let binaries = Binaries::of(project)?;
        let Some((name, args)) = self.words.split_first() else {
            anstream::println!("{}", list(project, &binaries.scripts));
            return Ok(());
        };
        let Some(script) = binaries.script(project, &name.to_string_lossy()) else {
            bail!("there is no script named {name:?}.\n{}", list(project, &binaries.scripts));
        };
        self.require_features(project, script)?;
        let args = args.strip_prefix(&["--".into()]).unwrap_or(args);
        let is_migrate = project.script_name(&script.name) == "migrate";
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

    /// Fails if `script` needs one of the project's features that this build does not have.
    fn require_features(&self, project: &Project, script: &Target) -> Result<()> {
        if script.required_features.is_empty() {
            return Ok(());
        }
        let enabled = self.build.enabled_features(project)?;
        let mut missing: Vec<_> = script.required_features.iter().map(String::as_str).collect();
        // Cargo itself checks a feature of a dependency, such as `serde/rc`.
        missing.retain(|name| !name.contains('/') && !enabled.iter().any(|on| on == name));
        if missing.is_empty() {
            return Ok(());
        }
        let name = project.script_name(&script.name);
        let can_be_enabled =
            |name: &&str| Feature::from_str(name, false).is_ok_and(|feature| !project.has(feature));
        let advice = if missing.iter().all(can_be_enabled) {
            format!("igo enable {}", missing.join(" "))
        } else {
            format!("igo exec --features {} {name}", missing.join(","))
        };
        bail!("the script {name} needs a feature that is off. Run `{advice}`")
    }
}

/// Each script with the first line of its documentation.
fn list(project: &Project, scripts: &[Target]) -> String {
    if scripts.is_empty() {
        return "The project has no scripts. Add one as src/bin/NAME.rs.".into();
    }
    let width = scripts
        .iter()
        .map(|script| project.script_name(&script.name).len())
        .max()
        .unwrap_or_default();
    let mut list = String::from("Scripts:");
    for script in scripts {
        let source = fs::read_to_string(&script.src_path).unwrap_or_default();
        let about = source.lines().find_map(|line| Some(line.split_once("//!")?.1.trim()));
        let name = project.script_name(&script.name);
        list += &format!("\n  {name:width$}  {}", plain(about.unwrap_or_default()));
    }
    list
}
