//! Judges a rehearsal against its baseline, and says what to do about each fault.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use super::observed::{JobsLeft, Observed, Phase};
use crate::drill::{
    advice,
    balancer::Release,
    outcome::{Answers, DeployPhase, Finding, Rehearsal, Report, Tally},
    plan::Plan,
    timeline::{Span, Timeline},
};

pub(super) fn report(
    mut observed: Observed,
    plan: &Plan,
    max_stall: Duration,
    from: &str,
) -> Report {
    let total: Tally = observed.phases.iter().map(|(_, stage)| stage.total()).sum();
    let mut findings = observed.new_errors();
    findings.extend(observed.losses());
    findings.extend(observed.stall(max_stall));
    findings.extend(observed.failed_jobs());
    findings.extend(observed.jobs_not_run());
    findings.append(&mut observed.notes.findings);
    findings.extend(observed.take_faults_of_stops());
    let mut idle = advice::idle_requests(plan, &total);
    // A request that the deploy has broken has a finding of its own.
    idle.retain(|finding| finding.kind != "no_real_work");
    findings.extend(idle);
    findings.extend(observed.idle_in_the_baseline(plan));

    let spans = observed.spans();
    let deploy = observed.table(&spans);
    let Observed { phases, slices, notes, .. } = observed;
    let mut lives = notes.lives;
    lives.sort_by_key(|life| life.spans[0].from);
    let began = phases[0].1.began;
    let ended =
        lives.iter().flat_map(|life| &life.spans).map(|span| span.to).max().unwrap_or(began);
    let timeline = Timeline { began, ended, slices, phases: spans, lives };
    let rounds = notes.stops.into_iter().map(|stop| stop.round).collect();
    Report {
        rehearsal: Some(Rehearsal { from: from.to_owned(), deploy }),
        ..advice::report(plan, total, findings, rounds, timeline)
    }
}

impl Observed {
    fn baseline(&self) -> Tally {
        self.phases[0].1.total()
    }

    /// The answers after the baseline, by release and request.
    fn answers_in_the_deploy(&self) -> BTreeMap<(Release, &str), Answers> {
        let mut all = BTreeMap::<_, Answers>::new();
        for (release, tally) in self.phases[1..].iter().flat_map(|(_, stage)| &stage.tallies) {
            let Some(release) = *release else { continue };
            for (request, answers) in &tally.by_request {
                *all.entry((release, request.as_str())).or_default() += *answers;
            }
        }
        all
    }

    fn new_errors(&self) -> Vec<Finding> {
        let baseline = self.baseline();
        let mut found = Vec::new();
        for ((release, request), answers) in self.answers_in_the_deploy() {
            let before = baseline.by_request.get(request).copied().unwrap_or_default();
            if let Some(first) = answers.first_server_error
                && before.server_errors == 0
            {
                found.push(self.server_error(release, request, first));
            } else if answers.server_errors > 0 {
                let summary = format!(
                    "The {release} fails `{request}` {} of {} times. That does not count, since it \
                     failed {} of {} times before the deploy.",
                    answers.server_errors, answers.total, before.server_errors, before.total
                );
                let advice = "Mend that request, or give it what it needs with --data.";
                found.push(Finding::hint("server_errors", summary, advice));
            } else if before.total > 0 && before.errors == 0 && answers.errors > 0 {
                let Answers { errors, total, .. } = answers;
                let summary = format!(
                    "The {release} answers `{request}` with a 4xx {errors} of {total} times, and \
                     before the deploy it got none."
                );
                let advice = "Clients that were written for the old release send this request. \
                              Check that they can do without it.";
                found.push(Finding::hint("new_client_errors", summary, advice));
            }
        }
        found
    }

    /// `first` is when the first request that failed was sent.
    fn server_error(&self, release: Release, request: &str, first: Instant) -> Finding {
        let mut summary = format!("The {release} fails `{request}`");
        if let Some(version) = self.notes.migrated_to {
            summary += &format!(" after V{version}");
        }
        let mut runs = self.notes.stops.iter().filter(|stop| stop.release == release);
        match runs.find_map(|stop| stop.log.new_complaint_since(first)) {
            Some(complaint) => summary += &format!(": {complaint}"),
            None => summary += ", and logs no cause.",
        }
        let advice = match (release, self.notes.migrated_to) {
            (Release::Old, Some(_)) => {
                "Add the new column or table first, and drop the old one in a later release."
            }
            (Release::Old, None) => {
                "Deploy a release that can read the new data first, and write it in a later one."
            }
            (Release::New, _) => {
                "The new release has to work on all that the old one has written, and still writes."
            }
        };
        Finding::failure("new_errors", summary, advice)
    }

    fn losses(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        for (notes, stage) in &self.phases {
            let phase = notes.phase.name();
            let Tally { lost, refused, rejected, .. } = stage.total();
            if lost > 0 {
                let summary = format!(
                    "{lost} request(s) were sent and never answered in full, in `{phase}`."
                );
                let advice = "A release has crashed, or has run out of time in its drain.";
                found.push(Finding::failure("lost", summary, advice));
            }
            if let count @ 1.. = refused + rejected {
                let summary = format!("{count} request(s) were turned away, in `{phase}`.");
                let advice = "A release has to serve on until the load balancer has seen its \
                              readiness fail. Set shutdown.delay in igo.production.toml.";
                found.push(Finding::failure("refused", summary, advice));
            }
        }
        found
    }

    fn stall(&self, max_stall: Duration) -> Option<Finding> {
        let mut latencies = Vec::new();
        for (notes, stage) in &self.phases[1..] {
            for (request, answers) in stage.total().by_request {
                latencies.push((answers.slowest, request, notes.phase));
            }
        }
        let (slowest, request, phase) = latencies.into_iter().max_by_key(|(time, ..)| *time)?;
        let usual = self.baseline().slowest();
        if slowest <= usual + max_stall {
            return None;
        }
        let summary = format!(
            "`{request}` took {slowest:.1?} in `{}`. Before the deploy the slowest request took {usual:.1?}.",
            phase.name()
        );
        let advice = if phase == Phase::Migrating {
            "A migration holds a lock while it works. Commit before the slow statement, or make the \
             change in a way that needs no such lock."
        } else {
            "Find what the request waits for. If that wait is acceptable, raise --max-stall."
        };
        Some(Finding::failure("stall", summary, advice))
    }

    fn failed_jobs(&self) -> Vec<Finding> {
        let mut first_of_each = BTreeMap::new();
        for job in self.phases.iter().flat_map(|(notes, _)| &notes.failed_jobs) {
            first_of_each.entry((job.release(), &job.name)).or_insert(&job.error);
        }
        let baseline = &self.phases[0].0.failed_jobs;
        let judge = |((release, name), error): ((Release, &String), &String)| {
            let summary = format!("The {release} fails the job '{name}': {error}");
            if baseline.iter().any(|job| job.name == *name) {
                let advice = "It fails before the deploy too, so the drill proves little about it.";
                return Finding::hint("job_failed", summary, advice);
            }
            let advice = "Each release has to run the other's jobs, on the new schema. Give a new \
                          field a default, and rename one in two steps: first read both names, with \
                          #[serde(alias)], and write the new one in a later release.";
            Finding::failure("job_failed", summary, advice)
        };
        first_of_each.into_iter().map(judge).collect()
    }

    fn jobs_not_run(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        for JobsLeft { by, to, outcome } in
            self.phases.iter().flat_map(|(notes, _)| &notes.hand_overs)
        {
            let advice = match (by, to) {
                (Release::Old, _) => {
                    "Keep a job's old name registered until none of its jobs is left."
                }
                (Release::New, Release::Old) => {
                    "Those jobs wait until the next deploy. To avoid that, register a job one \
                     release before you enqueue it."
                }
                (Release::New, Release::New) => "Register it with `.job::<…>()`.",
            };
            for name in &outcome.not_run {
                let summary =
                    format!("The {by} enqueues the job '{name}', and the {to} does not run it.");
                found.push(Finding::failure("job_not_run", summary, advice));
            }
        }
        found
    }

    fn take_faults_of_stops(&mut self) -> Vec<Finding> {
        let mut found: Vec<Finding> = Vec::new();
        for stop in &mut self.notes.stops {
            for mut finding in mem::take(&mut stop.findings) {
                finding.summary = format!("The {} was stopped. {}", stop.release, finding.summary);
                // The errors that matter here have findings of their own.
                let is_news = finding.kind != "logged_errors"
                    && found.iter().all(|earlier| earlier.summary != finding.summary);
                if is_news {
                    found.push(finding);
                }
            }
        }
        found
    }

    fn idle_in_the_baseline(&self, plan: &Plan) -> Vec<Finding> {
        let mut idle = advice::idle_requests(plan, &self.baseline());
        idle.retain(|finding| finding.kind == "no_real_work");
        for finding in &mut idle {
            finding.summary = format!("Before the deploy, {}", finding.summary);
        }
        idle
    }

    fn spans(&self) -> Vec<Span> {
        let ends = self.phases[1..].iter().map(|(_, stage)| stage.began).chain([self.load_ended]);
        let phases = self.phases.iter().zip(ends);
        phases
            .map(|((notes, stage), to)| Span { name: notes.phase.name(), from: stage.began, to })
            .collect()
    }

    fn table(&self, spans: &[Span]) -> Vec<DeployPhase> {
        let mut rows = Vec::new();
        for ((notes, stage), span) in self.phases.iter().zip(spans) {
            let tally = stage.total();
            rows.push(DeployPhase {
                phase: span.name,
                duration: span.to - span.from,
                slowest: tally.slowest(),
                tally,
                jobs_left: notes.hand_overs.iter().map(|left| left.outcome.count).sum(),
                jobs_failed: notes.failed_jobs.len() as u64,
            });
        }
        rows
    }
}
