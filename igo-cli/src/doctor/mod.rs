//! `igo doctor`: checks each way of running the app against the settings that it would run with.
//!
//! [`survey`] finds the files. The readers in [`read`] convert them to a common [`model`], and the
//! rules in [`judge`] report each part of that model as sound, wrong or not checked.

mod committed;
mod finding;
mod fix;
mod format;
mod judge;
mod model;
mod read;
mod report;
mod source;
mod survey;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::Args;

use self::{
    finding::{Finding, Verdict},
    report::Report,
    source::{Place, Sources},
    survey::Survey,
};
use crate::{project::Project, say, settings::Settings};

/// How often `--fix` may repeat. One fix can reveal another: fixing a port can show that its probe
/// is wrong.
const PASSES: usize = 4;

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
        let reads_input = self.paths.iter().any(|path| path == Path::new("-"));
        anyhow::ensure!(!(self.fix && reads_input), "--fix cannot change standard input");
        let (mut report, mut fixed) = (examine(project, &self.paths)?, Vec::new());
        for _ in 0..PASSES {
            if self.fix && report.findings.iter().any(|finding| finding.fix.is_some()) {
                fixed.extend(fix::apply(&project.root, &report.findings)?);
                report = examine(project, &self.paths)?;
            }
        }
        report.fixed = fixed;
        if self.json {
            anstream::println!("{:#}", report.to_json())
        } else {
            report.print()
        }
        let fails = report.count(Verdict::Wrong) > 0
            || self.strict && report.count(Verdict::NotChecked) > 0;
        Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Prints a warning if the deployment files have problems. Called after a change to the project.
pub(crate) fn mention(project: &Project) {
    if let Ok(problems @ 1..) = examine(project, &[]).map(|report| report.count(Verdict::Wrong)) {
        say::warning(format_args!(
            "the deployment files now have {problems} problem(s): run `igo doctor`, or \
             `igo doctor --fix`"
        ));
    }
}

fn examine(project: &Project, paths: &[PathBuf]) -> Result<Report> {
    let sources = Sources::new(&project.root);
    let survey = Survey::of(&sources, paths)?;
    let (deployments, mut findings) = read::deployments(project, &sources, &survey);
    findings.extend(survey.findings.iter().cloned());

    let production = Settings::production(&project.root);
    let kill_time = production.as_ref().ok().map(Settings::kill_time);
    let wanted = production.as_ref().map(|it| it.features_wanted(project)).unwrap_or_default();
    let refusals = production.map_or_else(|error| vec![error], |it| it.refusals(project));
    let in_project = format!("{}/", project.root.display());
    let refusals: Vec<_> =
        refusals.iter().map(|it| format!("{it:#}").replace(&in_project, "")).collect();
    for refusal in &refusals {
        let file = if refusal.contains("igo.production.toml") {
            "igo.production.toml"
        } else {
            "igo.toml"
        };
        let finding =
            Finding::new(Verdict::Wrong, "settings", &Place::of_file(Path::new(file)), refusal);
        findings.push(finding.because("The app will not start."));
    }
    if deployments.is_empty() && findings.is_empty() {
        let place = Place::of_file(paths.first().map_or(Path::new("Cargo.toml"), PathBuf::as_path));
        let why = format!("The app is known by its name, {}, or by IGO_ENV.", project.name);
        findings.push(
            Finding::new(
                Verdict::NotChecked,
                "file",
                &place,
                "no file was found that runs the app",
            )
            .because(why),
        );
    }

    let manifest = Place::of_file(Path::new("Cargo.toml"));
    findings.extend(wanted.iter().map(|it| Finding::new(Verdict::Note, "feature", &manifest, it)));
    if paths.is_empty() {
        findings.extend(committed::secrets(&sources, &survey.files, &deployments));
    }

    let mut judged = Vec::new();
    for deployment in deployments {
        let (found, port) = judge::judge(project, &sources, &survey.files, &deployment);
        findings.extend(found.into_iter().filter(|finding| !refusals.contains(&finding.what)));
        judged.push((deployment, port));
    }
    fix::drop_conflicting(&mut findings);
    findings.sort_by(|a, b| {
        (a.place.key(), a.verdict, &a.what).cmp(&(b.place.key(), b.verdict, &b.what))
    });
    findings.dedup_by(|a, b| a.place.key() == b.place.key() && a.what == b.what);
    Ok(Report {
        kill_time,
        files: sources.names(),
        deployments: judged,
        findings,
        fixed: Vec::new(),
    })
}
