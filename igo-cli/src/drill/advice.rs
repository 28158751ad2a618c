//! Turns the results of the rounds into findings, each with advice.

use std::time::Duration;

use super::{
    outcome::{Answers, Finding, ProcessOutcome, Report, Round, Tally},
    plan::Plan,
    timeline::Timeline,
};

/// No load balancer stops routing to an instance in less time than this.
const SHORTEST_USEFUL_DELAY: Duration = Duration::from_millis(500);
const NEARLY_ALL_PERCENT: u64 = 90;

/// `timeline` is that of the worst round.
pub(super) fn report_on_rounds(plan: &Plan, rounds: Vec<Round>, timeline: Timeline) -> Report {
    let tally = rounds.iter().map(|round| round.tally.clone()).sum();
    let findings = findings(plan, &tally, &rounds);
    report(plan, tally, findings, rounds, timeline)
}

pub(super) fn report(
    plan: &Plan,
    tally: Tally,
    mut findings: Vec<Finding>,
    rounds: Vec<Round>,
    timeline: Timeline,
) -> Report {
    findings.sort_by_key(|finding| !finding.fails);
    let passed = findings.iter().all(|finding| !finding.fails);
    Report {
        passed,
        tally,
        signal: plan.signal.name,
        clients: plan.clients,
        kill_time: plan.kill_time,
        findings,
        rounds,
        rehearsal: None,
        timeline,
    }
}

fn findings(plan: &Plan, tally: &Tally, rounds: &[Round]) -> Vec<Finding> {
    let mut found = losses(plan, tally, rounds);
    if let errors @ 1.. = tally.server_errors() {
        found.push(Finding::hint(
            "server_errors",
            format!("{errors} answer(s) were server errors."),
            "If they only come in a shutdown, something closes while requests still need it.",
        ));
    }
    found.extend(idle_requests(plan, tally));
    for finding in rounds.iter().flat_map(|round| process(plan, round)) {
        if found.iter().all(|earlier| earlier.kind != finding.kind) {
            found.push(finding);
        }
    }
    found
}

fn losses(plan: &Plan, tally: &Tally, rounds: &[Round]) -> Vec<Finding> {
    let mut found = Vec::new();
    if let lost @ 1.. = tally.lost - tally.lost_before_signal {
        let advice = if rounds.iter().any(Round::cut_work) {
            "They were still running when the drain ran out of time."
        } else {
            "Finish what is in flight, answer with `Connection: close` from the signal on, and close \
             a connection only once it has been quiet for a while."
        };
        let summary = format!("{lost} request(s) were sent and never answered in full.");
        found.push(Finding::failure("lost", summary, advice));
    }
    if let lost @ 1.. = tally.lost_before_signal {
        found.push(Finding::failure(
            "lost_before_signal",
            format!("{lost} request(s) were lost before any signal."),
            "The server drops connections under this load. Mend that first, or use fewer --clients.",
        ));
    }
    if plan.is_reload() && tally.refused + tally.rejected > 0 {
        found.push(Finding::failure(
            "downtime",
            format!("{} request(s) were turned away in a reload.", tally.refused + tally.rejected),
            "Keep the listening socket open and hand it on, instead of closing and opening it.",
        ));
    }
    found
}

/// Finds the requests that did no real work.
pub(super) fn idle_requests(plan: &Plan, tally: &Tally) -> Vec<Finding> {
    let mut found = Vec::new();
    for (request, Answers { total, errors, .. }) in &tally.by_request {
        if errors * 100 >= total * NEARLY_ALL_PERCENT {
            found.push(Finding::hint(
                "no_real_work",
                format!("{errors} of {total} answers to {request} were a 4xx or 5xx, so it proved little."),
                "Ask for a route that does real work, with the --header that it needs. For a key that \
                 must be unique, put {n} in the path or the body.",
            ));
        }
    }
    if plan.clients == 0 || tally.lost > 0 {
        return found;
    }
    let unanswered =
        plan.requests.iter().filter(|request| !tally.by_request.contains_key(&request.name()));
    for request in unanswered {
        found.push(Finding {
            kind: "never_answered",
            // A short round may end before a request's turn, but a mistyped name must not pass.
            fails: !request.server.is_empty() || tally.answered + tally.rejected == 0,
            summary: format!("{} got no answer at all.", request.name()),
            advice: "If it is for a named server, check that the app has one of that name.".into(),
        });
    }
    found
}

/// Finds what the server did wrong when it was signalled.
pub(super) fn process(plan: &Plan, round: &Round) -> Vec<Finding> {
    let mut found = Vec::from_iter(ending(plan, round));
    if let Some(reason) = &round.reload_failure {
        let advice = "The old process went on serving. Mend what keeps the new one from starting.";
        found.push(Finding::failure("reload_failed", format!("The app said: {reason}."), advice));
    }
    if let count @ 1.. = round.left_behind {
        found.push(Finding::failure(
            "left_behind",
            format!("{count} process(es) outlived the one that was signalled."),
            "A wrapper must `exec` the server or pass the signal on, and a parent must wait for its \
             children.",
        ));
    }
    if let (Some(error), None) = (&round.first_logged_error, &round.reload_failure) {
        let advice = "Work that fails is quick, and so proves little about the drain.";
        found.push(Finding::hint(
            "logged_errors",
            format!("The app logged an error: {error}"),
            advice,
        ));
    }
    if !round.blockers.is_empty() && round.ending.is_clean() {
        found.push(Finding::hint(
            "slow_drain",
            "Work in flight held the shutdown for over a second.".into(),
            "That is fine as long as the slowest of it fits in shutdown.timeout less the reserve. A \
             durable job that does not fit is handed back to the queue.",
        ));
    }
    if plan.is_reload() || plan.clients == 0 {
        return found;
    }
    if round.port_closed.is_some_and(|closed| closed < SHORTEST_USEFUL_DELAY) {
        found.push(Finding::hint(
            "no_delay",
            "The port closed at once.".into(),
            "Behind a load balancer, fail readiness and keep serving until it has noticed. In igo \
             that is shutdown.delay.",
        ));
    } else if round.port_closed.is_some() && round.readiness_failed.is_none() {
        found.push(Finding::hint(
            "readiness",
            format!("{} never failed before the port closed.", plan.probe.path()),
            "Answer 503 there from the signal on, or name the real probe with --ready-path.",
        ));
    }
    found
}

fn ending(plan: &Plan, round: &Round) -> Option<Finding> {
    Some(match round.ending {
        ProcessOutcome::Exited { code: 0, .. } | ProcessOutcome::Stayed => return None,
        ProcessOutcome::Killed { after } => Finding::failure(
            "late_exit",
            format!("It did not exit within the kill time of {after:?}, and was killed."),
            "Give the shutdown a deadline of its own, and do not wait for idle connections.",
        ),
        ProcessOutcome::Signalled { signal, .. } if signal == plan.signal.signal.as_raw() => {
            Finding::failure(
                "unclean_exit",
                format!("It died of the {}.", plan.signal.name),
                "Handle the signal, drain, and exit with 0.",
            )
        }
        ProcessOutcome::Signalled { signal, .. } => Finding::failure(
            "unclean_exit",
            format!("It died of signal {signal}."),
            "It crashed or was killed in its shutdown. Run it by hand, and read its log.",
        ),
        ProcessOutcome::Exited { code, .. } if round.cut_work() => Finding::failure(
            "unclean_exit",
            format!("It ran out of time, cut work, and exited with {code}."),
            "Make that work shorter or let it stop early, or raise shutdown.timeout and run \
             `igo doctor --fix`.",
        ),
        ProcessOutcome::Exited { code, .. } => Finding::failure(
            "unclean_exit",
            format!("It exited with {code}."),
            "A process manager counts that as a failure. Mend the step that failed, and exit with 0.",
        ),
    })
}
