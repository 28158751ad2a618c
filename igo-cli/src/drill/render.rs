//! The report as the terminal shows it.

use std::{fmt, time::Duration};

use anstyle::Style;
use igo_project::plain;

use super::outcome::{Blocker, ProcessOutcome, Report, Round, Tally};
use crate::say::{BAD, CAUTION, FAINT, GOOD, STRONG};

const WIDTH: usize = 32;

/// One row of the timeline: an instant or an interval.
struct Row {
    at: Duration,
    length: Option<Duration>,
    label: String,
    style: Style,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { answered, rejected, refused, lost, .. } = self.tally;
        let rounds = self.rounds.len();
        let loss = if lost == 0 { GOOD } else { BAD };
        writeln!(
            f,
            "{}, {rounds} round(s), {} clients that never retry",
            self.signal, self.clients
        )?;
        write!(f, "  answered {answered}   rejected by the guard {rejected}   refused {refused}")?;
        writeln!(f, "   {loss}lost {lost}{loss:#}")?;
        let statuses = &self.tally.statuses;
        if statuses.keys().any(|status| *status >= 300) {
            let counts: Vec<_> =
                statuses.iter().map(|(status, count)| format!("{count} × {status}")).collect();
            writeln!(f, "  {CAUTION}by status: {}{CAUTION:#}", counts.join(", "))?;
        }
        writeln!(f)?;

        let badness = |(_, round): &(usize, &Round)| {
            (!round.ending.is_clean(), round.tally.lost, round.ending.after())
        };
        if let Some((index, round)) = self.rounds.iter().enumerate().max_by_key(badness) {
            writeln!(f, "Round {}, the worst:", index + 1)?;
            timeline(f, self.rows(round))?;
            trouble(f, round)?;
        }
        for finding in &self.findings {
            let (style, label) = if finding.fails { (BAD, "problem") } else { (CAUTION, "hint") };
            let summary = plain(&finding.summary);
            writeln!(f, "\n{style}{label}{style:#}: {summary}\n  {}", finding.advice)?;
        }
        let (style, verdict) = if self.passed { (GOOD, "passed") } else { (BAD, "failed") };
        writeln!(f, "\nThe drill {style}{verdict}{style:#}.")
    }
}

impl Report {
    fn rows(&self, round: &Round) -> Vec<Row> {
        let moment = |at, label: &str, style| Row { at, length: None, label: label.into(), style };
        let mut rows = vec![moment(Duration::ZERO, self.signal, STRONG)];
        rows.extend(round.readiness_failed.map(|at| moment(at, "readiness failed", STRONG)));
        rows.extend(round.port_closed.map(|at| moment(at, "port closed", STRONG)));
        rows.extend(round.phases.iter().map(|phase| Row {
            at: phase.began,
            length: Some(phase.duration),
            label: format!("{}, {} ms", plain(&phase.name), phase.duration.as_millis()),
            style: FAINT,
        }));
        let end = match round.ending {
            ProcessOutcome::Exited { code, .. } => format!("exited with {code}"),
            ProcessOutcome::Signalled { signal, .. } => format!("died of signal {signal}"),
            ProcessOutcome::Killed { .. } | ProcessOutcome::Stayed => "killed".into(),
        };
        let end = format!("{end}; the kill time is {:?}", self.kill_time);
        let style = if round.ending.is_clean() { GOOD } else { BAD };
        rows.extend(round.ending.after().map(|at| moment(at, &end, style)));
        rows.sort_by_key(|row| row.at);
        rows
    }
}

fn timeline(f: &mut fmt::Formatter<'_>, rows: Vec<Row>) -> fmt::Result {
    let whole = rows.last().map(|row| row.at).unwrap_or_default().max(Duration::from_millis(1));
    let column = |time: Duration| {
        (time.div_duration_f64(whole).min(1.0) * (WIDTH - 1) as f64).round() as usize
    };
    for Row { at, length, label, style } in rows {
        let mark = match length {
            Some(length) => "━".repeat((column(at + length) - column(at)).max(1)),
            None => "●".into(),
        };
        let seconds = at.as_secs_f64();
        let lane = " ".repeat(column(at)) + mark.as_str();
        writeln!(f, "{seconds:8.3} s │{style}{lane:WIDTH$}{style:#}│ {style}{label}{style:#}")?;
    }
    Ok(())
}

fn trouble(f: &mut fmt::Formatter<'_>, round: &Round) -> fmt::Result {
    for blocker in &round.blockers {
        let verb = if blocker.cut { "cut" } else { "waited for" };
        let Blocker { owner, what, .. } = blocker;
        let age = Duration::from_millis(blocker.age_ms);
        let mut line = format!("{owner}: {what}, {age:.1?} old");
        if let Some(location) = &blocker.location {
            line += &format!(", from {location}");
        }
        writeln!(f, "  {verb} {}", plain(&line))?;
    }
    for failure in &round.failures {
        writeln!(f, "  {}", plain(failure))?;
    }
    Ok(())
}
