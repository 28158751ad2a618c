//! The checks behind `igo doctor`: each way of running an app, against the settings that it would
//! run with.
//!
//! This crate is a part of the `igo` command, and serves only igo-cli. Its API may change in any
//! release, and it is not copied into projects. What users can rely on is the command and its JSON.
//!
//! The module `survey` finds the files. The readers in `read` convert them to a common `model`, and
//! the rules in `judge` report each part of that model as sound, wrong or not checked. `lookalike`
//! lists the deployments for which there is no reader.

mod committed;
mod compat;
mod finding;
mod fix;
mod format;
mod judge;
mod lookalike;
mod model;
mod read;
mod report;
mod source;
mod survey;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use igo_core::config::Origin;
use igo_project::{Project, settings::Settings};

use crate::{
    finding::{Finding, Verdict},
    lookalike::Lookalikes,
    report::{Judged, KillTime},
    source::{Place, STANDARD_INPUT, Sources},
    survey::Survey,
};

pub use crate::report::Report;

/// How often [`fix()`] may repeat. One fix can reveal another: fixing a port can show that its probe
/// is wrong.
const PASSES: usize = 4;
const BASE_FILE: &str = "igo.toml";
const PRODUCTION_FILE: &str = "igo.production.toml";

/// Checks the files and folders in `paths`, or the whole project if there are none. The path `-`
/// stands for standard input. No file is changed.
///
/// What is wrong in a deployment is in the report. An error means that a path could not be used.
pub fn examine(project: &Project, paths: &[PathBuf]) -> Result<Report> {
    let sources = Sources::new(&project.root);
    let survey = Survey::of(&sources, paths)?;
    let production = Settings::production(&project.root);
    let lookalikes =
        Lookalikes::new(&project.name, production.as_ref().ok().map(Settings::kill_time));
    let (deployments, mut findings) = read::deployments(project, &sources, &survey, &lookalikes);
    findings.extend(survey.findings.iter().cloned());

    let refusals = refusals(project, &production);
    findings.extend(refusals.iter().cloned());

    let mut judged = Vec::new();
    for deployment in &deployments {
        let (found, http_port) = judge::judge(project, &sources, &survey.files, deployment);
        // A refusal of the project's own files would come again from every deployment.
        let is_new = |finding: &Finding| refusals.iter().all(|known| known.what != finding.what);
        findings.extend(found.into_iter().filter(is_new));
        judged.push(Judged { deployment: deployment.clone(), http_port });
    }
    // This follows the rules, since a script that they have read is not left over.
    findings.extend(lookalikes.among_the_rest(&sources, &survey));
    if deployments.is_empty() && findings.is_empty() {
        findings.push(nothing_found(project, paths));
    }
    if let Ok(settings) = &production {
        let manifest = Place::of_file(Path::new("Cargo.toml"));
        for wanted in settings.features_wanted(|feature| project.has(feature)) {
            findings.push(Finding::note("feature", &manifest, wanted.to_string()));
        }
    }
    if paths.is_empty() {
        findings.extend(committed::secrets(&sources, &survey.files, &deployments));
    }

    fix::drop_conflicting(&mut findings);
    findings.sort_by(|a, b| {
        (a.place.key(), a.verdict, &a.what).cmp(&(b.place.key(), b.verdict, &b.what))
    });
    findings.dedup_by(|a, b| a.place.key() == b.place.key() && a.what == b.what);
    Ok(Report {
        kill_time: production.as_ref().ok().map(KillTime::of),
        files: sources.names(),
        deployments: judged,
        findings,
        fixed: Vec::new(),
    })
}

/// Like [`examine`], but first rewrites each value that is known to be wrong and has one right
/// value. The report lists what was fixed, and what is left.
pub fn fix(project: &Project, paths: &[PathBuf]) -> Result<Report> {
    let reads_input = paths.iter().any(|path| path == Path::new(STANDARD_INPUT));
    ensure!(!reads_input, "--fix cannot change standard input");
    let mut report = examine(project, paths)?;
    let mut fixed = Vec::new();
    for _ in 0..PASSES {
        if report.fixable() == 0 {
            break;
        }
        fixed.extend(fix::apply(&project.root, &report.findings)?);
        report = examine(project, paths)?;
    }
    Ok(Report { fixed, ..report })
}

/// Returns what the app would refuse in the project's own settings files.
fn refusals(project: &Project, production: &Result<Settings>) -> Vec<Finding> {
    let refusal = |file: &str, error: &anyhow::Error| {
        let what = format!("{error:#}").replace(&format!("{}/", project.root.display()), "");
        let place = Place::of_file(Path::new(file));
        Finding::wrong("settings", &place, what).because("The app will not start.")
    };
    match production {
        Ok(settings) => {
            let refused = settings.refusals(project);
            refused
                .iter()
                .map(|refused| refusal(file_of(&refused.origin), &refused.error))
                .collect()
        }
        Err(error) => {
            let no_variables: [(&str, &str); 0] = [];
            let is_base_sound = Settings::with(&project.root, no_variables).is_ok();
            vec![refusal(if is_base_sound { PRODUCTION_FILE } else { BASE_FILE }, error)]
        }
    }
}

fn file_of(origin: &Origin) -> &'static str {
    match origin {
        Origin::File(path) if path.ends_with(PRODUCTION_FILE) => PRODUCTION_FILE,
        _ => BASE_FILE,
    }
}

fn nothing_found(project: &Project, paths: &[PathBuf]) -> Finding {
    let place = Place::of_file(paths.first().map_or(Path::new("Cargo.toml"), PathBuf::as_path));
    let why = format!("The app is known by its name, {}, or by IGO_ENV.", project.name);
    let what = "no file was found that runs the app";
    Finding::new(Verdict::NotChecked, "file", &place, what).because(why)
}
