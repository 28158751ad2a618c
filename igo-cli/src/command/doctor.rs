//! `igo doctor`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;
use igo_project::Project;

use crate::say;

#[derive(Args)]
pub(crate) struct Doctor {
    /// Files or folders to check instead of the whole project; - reads standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Rewrite each value that is known to be wrong and has one right value
    #[arg(long)]
    fix: bool,
    /// Exit 1 also if something could not be checked
    #[arg(long)]
    strict: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) fn run(self, project: &Project) -> Result<ExitCode> {
        let report = if self.fix {
            igo_doctor::fix(project, &self.paths)?
        } else {
            igo_doctor::examine(project, &self.paths)?
        };
        if self.json {
            anstream::println!("{:#}", report.to_json());
        } else {
            anstream::print!("{report}");
        }
        let fails = report.wrong() > 0 || (self.strict && report.not_checked() > 0);
        Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Prints a warning if the deployment files have problems. Called after a change to the project.
pub(crate) fn mention(project: &Project) {
    let problems = igo_doctor::examine(project, &[]).map_or(0, |report| report.wrong());
    if problems > 0 {
        say::warning(format_args!(
            "the deployment files now have {problems} problem(s): run `igo doctor`, or \
             `igo doctor --fix`"
        ));
    }
}
