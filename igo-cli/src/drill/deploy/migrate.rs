//! Runs a release's `migrate` script.

use std::{
    io::{self, Read},
    process::Stdio,
};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::release::MigrateScript;
use crate::{
    drill::{log::Log, outcome::Finding, subject::Subject},
    launch::group::Group,
};

/// The exit code of a script that does not know its arguments.
const USAGE_ERROR: i32 = 2;

pub(super) struct Ran {
    stdout: String,
    code: Option<i32>,
    /// Why it has failed, if it has.
    pub(super) failure: Option<String>,
}

/// What `migrate --check --json` prints.
#[derive(Deserialize)]
struct Check {
    findings: Vec<CheckFinding>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct CheckFinding {
    kind: String,
    fails: bool,
    file: String,
    line: usize,
    summary: String,
    advice: String,
}

impl MigrateScript {
    pub(super) fn run(&self, subject: &Subject, args: &[&str]) -> Result<Ran> {
        let (reader, writer) = io::pipe()?;
        let mut command = subject.command_for(&self.program);
        command.args(args).stdout(Stdio::piped()).stderr(writer);
        let mut script = Group::spawn(&mut command).context("cannot run migrate")?;
        drop(command);
        let log = Log::follow(reader)?;
        let mut stdout = Vec::new();
        script.stdout.take().expect("piped above").read_to_end(&mut stdout)?;
        let code = script.wait()?.code();
        log.wait_for_eof();
        let stdout = String::from_utf8_lossy(&stdout).into_owned();
        Ok(Ran { stdout, code, failure: (code != Some(0)).then(|| log.cause_of_failure()) })
    }

    /// Checks the files after version `since`, and returns the findings that fail.
    pub(super) fn check(&self, subject: &Subject, since: i32) -> Result<Vec<Finding>> {
        if !self.takes_arguments {
            return Ok(vec![not_checked()]);
        }
        let ran = self.run(subject, &["--check", "--json", "--since", &since.to_string()])?;
        let report = ran.stdout.lines().find_map(|line| serde_json::from_str(line).ok());
        let Check { findings, error } = match report {
            Some(report) => report,
            None if matches!(ran.code, Some(0 | USAGE_ERROR)) => return Ok(vec![not_checked()]),
            None => Check { findings: Vec::new(), error: ran.failure },
        };
        let failing = findings.into_iter().filter(|finding| finding.fails);
        let mut found: Vec<_> = failing.map(Finding::from).collect();
        if let Some(error) = error {
            let summary = format!("`migrate --check` did not get to its end: {error}");
            let advice = "Run `igo exec migrate --check` with --since, and mend what it names.";
            found.push(Finding::failure("check_failed", summary, advice));
        }
        Ok(found)
    }
}

pub(super) fn not_checked() -> Finding {
    let summary = "The new release has no `migrate --check`, so its files were not checked.";
    let advice = "Run `igo upgrade`, and let src/bin/migrate.rs call `migrate_script`.";
    Finding::hint("not_checked", summary.into(), advice)
}

impl From<CheckFinding> for Finding {
    fn from(finding: CheckFinding) -> Self {
        let CheckFinding { kind, file, line, summary, advice, .. } = finding;
        let kind = if kind == "blocks" { "blocks" } else { "breaks" };
        Self::failure(
            kind,
            format!("{file}, line {line}, {kind} the old release. {summary}"),
            advice,
        )
    }
}
