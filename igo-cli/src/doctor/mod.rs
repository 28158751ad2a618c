//! `igo doctor`: each deployment file, held against the settings that it would start the app with.

mod compose;
mod dockerfile;
mod exam;
mod kubernetes;
mod pm2;
mod probes;
mod systemd;
mod yaml;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::println;
use anyhow::Result;
use clap::Args;

use self::exam::{Exam, Finding, Variables};
use crate::{
    project::Project,
    say::{self, BAD, CAUTION, GOOD},
    settings::Settings,
    text_file::TextFile,
};

type Check = fn(&mut Exam<'_>) -> Result<()>;

/// Where each kind of file is looked for. A Dockerfile comes before what runs its image.
const FILES: [(&[&str], Check); 5] = [
    (&["Dockerfile", "Containerfile"], dockerfile::check),
    (&["compose.y*ml", "docker-compose.y*ml"], compose::check),
    (&["deploy/**/*.y*ml", "k8s/**/*.y*ml", "kubernetes/**/*.y*ml"], kubernetes::check),
    (&["*.service", "deploy/**/*.service"], systemd::check),
    (&["ecosystem.config.*js", "ecosystem*.json"], pm2::check),
];

#[derive(Args)]
pub(crate) struct Doctor {
    /// Rewrite the values that are wrong, and nothing else
    #[arg(long)]
    fix: bool,
}

/// What is wrong in one file.
struct Diagnosis {
    name: PathBuf,
    file: TextFile,
    findings: Vec<Finding>,
}

impl Doctor {
    pub(crate) fn run(self, project: &Project) -> Result<ExitCode> {
        let production = Settings::production(&project.root)?;
        let Settings { delay, timeout, .. } = production;
        let kill_time = production.kill_time();
        println!("The kill time is {kill_time:?}: delay {delay:?} + timeout {timeout:?} + 5s.\n");
        if self.fix {
            fix_all(project)?;
        }

        let mut problems = 0;
        for key in production.unknown_keys() {
            let error = production.config.invalid(key, "unknown key").to_string();
            println!(
                "{BAD}problem{BAD:#}  {}\n         The app will not start.",
                say::plain(&error)
            );
            problems += 1;
        }
        let diagnoses = examine(project)?;
        diagnoses.iter().for_each(Diagnosis::print);
        let findings = || diagnoses.iter().flat_map(|diagnosis| &diagnosis.findings);
        problems += findings().filter(|finding| finding.is_problem).count();
        match (problems, findings().filter(|finding| finding.fix.is_some()).count()) {
            (0, _) if diagnoses.is_empty() => println!("There is no deployment file to check."),
            (0, _) => {}
            (_, 0) => println!("\n{problems} problem(s)."),
            (_, fixable) => {
                println!("\n{problems} problem(s). `igo doctor --fix` mends {fixable}.")
            }
        }
        Ok(if problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// After a change to the project, says so if the deployment files no longer fit.
pub(crate) fn mention(project: &Project) {
    let findings = examine(project).into_iter().flatten().flat_map(|diagnosis| diagnosis.findings);
    if let problems @ 1.. = findings.filter(|finding| finding.is_problem).count() {
        say::warning(format_args!(
            "the deployment files now have {problems} problem(s): run `igo doctor`, or \
             `igo doctor --fix`"
        ));
    }
}

/// One fix can uncover the next, so this looks again after each pass that changed something.
fn fix_all(project: &Project) -> Result<()> {
    for _ in 0..3 {
        let mut diagnoses = examine(project)?;
        diagnoses.retain(|diagnosis| diagnosis.findings.iter().any(|found| found.fix.is_some()));
        if diagnoses.is_empty() {
            break;
        }
        diagnoses.into_iter().try_for_each(Diagnosis::fix)?;
    }
    Ok(())
}

fn examine(project: &Project) -> Result<Vec<Diagnosis>> {
    let root = glob::Pattern::escape(&project.root.to_string_lossy());
    let (mut diagnoses, mut image) = (Vec::new(), Variables::new());
    for (patterns, check) in FILES {
        for pattern in patterns {
            for path in glob::glob(&format!("{root}/{pattern}"))? {
                diagnoses.extend(Diagnosis::of(&path?, check, project, &mut image)?);
            }
        }
    }
    Ok(diagnoses)
}

impl Diagnosis {
    /// `None` for a file that does not run this app.
    fn of(
        path: &Path,
        check: Check,
        project: &Project,
        image: &mut Variables,
    ) -> Result<Option<Self>> {
        let file = TextFile::read(path)?;
        let mut exam = Exam::new(project, &file.text, image);
        if let Err(error) = check(&mut exam) {
            exam.problem(0, format!("{error:#}"), "The rest of this file was not checked.", None);
        }
        let name = path.strip_prefix(&project.root)?.to_owned();
        Ok(exam.finish().map(|findings| Self { name, file, findings }))
    }

    fn print(&self) {
        if self.findings.is_empty() {
            println!("{GOOD}ok{GOOD:#}       {}", self.name.display());
        }
        for finding in &self.findings {
            let (style, label) =
                if finding.is_problem { (BAD, "problem") } else { (CAUTION, "note") };
            let (place, what) = (self.place(finding), say::plain(&finding.what));
            println!("{style}{label:7}{style:#}  {place}: {what}\n         {}", finding.why);
        }
    }

    fn place(&self, finding: &Finding) -> String {
        let line = 1 + self.file.text[..finding.at].matches('\n').count();
        format!("{}:{line}", say::plain(&self.name.to_string_lossy()))
    }

    fn fix(mut self) -> Result<()> {
        let fixed = self.findings.iter().filter(|finding| finding.fix.is_some());
        let lines: Vec<_> =
            fixed.map(|found| format!("{}: {}", self.place(found), found.what)).collect();
        let mut edits: Vec<_> =
            self.findings.into_iter().filter_map(|found| found.fix).flatten().collect();
        // From the end, so that no edit moves another. Through an anchor, two may share a value.
        edits.sort_by_key(|edit| std::cmp::Reverse((edit.range.start, edit.range.end)));
        edits.dedup_by(|a, b| a.range == b.range && (!a.range.is_empty() || a.text == b.text));
        edits.into_iter().for_each(|edit| self.file.text.replace_range(edit.range, &edit.text));
        self.file.save()?;
        lines.iter().for_each(|line| println!("{GOOD}fixed{GOOD:#}    {}", say::plain(line)));
        Ok(())
    }
}
