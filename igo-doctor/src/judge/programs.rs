//! Whether an image has the programs that are run in it.

use std::path::{Path, PathBuf};

use super::Judge;
use crate::{
    format::shell,
    model::{Doubt, PROGRAM_FOLDERS, Process, Programs, Value},
    source::{Place, file_name, within},
};

const RULE: &str = "command";
/// The commands that a shell carries out by itself.
const BUILTINS: [&str; 10] =
    ["exec", "exit", "echo", "test", "[", ":", "kill", "true", "false", "cd"];
/// What every base image with a shell has.
const BASICS: [&str; 12] = [
    "sh", "env", "nice", "nohup", "sleep", "cat", "grep", "test", "true", "ls", "timeout", "touch",
];

impl Judge<'_> {
    /// Checks the programs of the health checks and the hooks.
    pub(super) fn side_commands(&mut self) {
        let deployment = self.deployment;
        for command in &deployment.side_commands {
            let Value::Known(command, origin) = command else { continue };
            let mut programs = Vec::from_iter(command.words.first().cloned());
            if shell::inline_script(&command.words).is_some() {
                let inner = shell::commands(&command.words).into_iter();
                let inner = inner.filter_map(|words| words.into_iter().next());
                programs.extend(inner.filter(|program| !BUILTINS.contains(&program.as_str())));
            }
            for program in programs {
                self.require_program(&program, &origin.place, &deployment.process);
            }
        }
    }

    /// Lists `program` as not checked, unless its image is known to have it.
    pub(super) fn require_program(&mut self, program: &str, place: &Place, process: &Process) {
        let Some(programs) = &process.programs else { return };
        let paths = paths_of(program, process);
        let is_file = paths.iter().any(|path| !matches!(process.files.get(path), Ok(None)));
        let name = file_name(program);
        let is_present = if self.own_program(program, process).is_some() {
            paths.iter().any(|path| programs.built.iter().any(|built| path.starts_with(built)))
        } else {
            programs.installed.contains(name) || is_in_base(programs, name)
        };
        if is_file || is_present || program == "exec" {
            return;
        }
        let reason = match &programs.base {
            Some(_) if program.contains('/') => "the Dockerfile puts no such program at that path",
            Some(_) => "the Dockerfile puts no such program on the PATH",
            None => "it is not known what the image is built from",
        };
        // A word that is not a plain path may be a part of a secret.
        let is_plain = program.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        let shown = if is_plain { program } else { "this program" };
        self.not_checked(
            RULE,
            &format!("whether the image has {shown}"),
            &Doubt::new(place, reason),
        );
    }
}

/// The paths at which `process` looks for `program`.
fn paths_of(program: &str, process: &Process) -> Vec<PathBuf> {
    if program.contains('/') {
        return Vec::from_iter(within(process.folder.as_deref(), program));
    }
    let own = match process.variables.set.get("PATH") {
        Some(Value::Known(path, _)) => path,
        // This is usually `/app:$PATH`, of which the first part is known.
        Some(Value::Unknown(doubt)) => doubt.place.text(),
        _ => "",
    };
    let own = own.split([':', '=', '"', ' ']).filter(|folder| folder.starts_with('/'));
    own.chain(PROGRAM_FOLDERS).map(|folder| Path::new(folder).join(program)).collect()
}

/// Whether the base image is one of those that are known to have the program `name`.
fn is_in_base(programs: &Programs, name: &str) -> bool {
    let Some(base) = &programs.base else { return false };
    let is = |words: &[&str]| words.iter().any(|word| base.contains(word));
    let extras: &[&str] = if is(&["scratch", "distroless", "chainguard"]) {
        return false;
    } else if is(&["alpine", "busybox"]) {
        &["ash", "wget", "nc"]
    } else if is(&["rust", "buildpack-deps"]) && !is(&["slim"]) {
        &["bash", "dash", "setpriv", "curl", "wget"]
    } else {
        &["bash", "dash", "setpriv"]
    };
    BASICS.contains(&name) || extras.contains(&name)
}
