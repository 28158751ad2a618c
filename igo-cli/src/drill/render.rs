//! The report as the terminal shows it.

use std::{fmt, time::Duration};

use anstyle::Style;
use igo_project::plain;

use super::outcome::{Blocker, DeployPhase, ProcessOutcome, Rehearsal, Report, Round, Tally};
use crate::say::{BAD, CAUTION, FAINT, GOOD, STRONG};

const WIDTH: usize = 32;
pub(super) const HEADINGS: [&str; 8] =
    ["phase", "answered", "5xx", "refused", "lost", "slowest", "jobs left", "jobs failed"];

/// One row of the timeline: an instant or an interval.
struct Row {
    at: Duration,
    length: Option<Duration>,
    label: String,
    style: Style,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title())?;
        match &self.rehearsal {
            Some(rehearsal) => self.write_phases(f, rehearsal)?,
            None => self.write_rounds(f)?,
        }
        for finding in &self.findings {
            let (style, label) = if finding.fails { (BAD, "problem") } else { (CAUTION, "hint") };
            let (summary, advice) = (plain(&finding.summary), plain(&finding.advice));
            writeln!(f, "\n{style}{label}{style:#}: {summary}\n  {advice}")?;
        }
        let (style, verdict) = if self.passed { (GOOD, "passed") } else { (BAD, "failed") };
        writeln!(f, "\nThe drill {style}{verdict}{style:#}.")
    }
}

impl Report {
    pub(super) fn title(&self) -> String {
        let what = match &self.rehearsal {
            Some(rehearsal) => format!("From {} to the working tree", rehearsal.from),
            None => format!("{}, {} round(s)", self.signal, self.rounds.len()),
        };
        format!("{what}, {} clients that never retry", self.clients)
    }

    /// The rounds whose blockers and failures are worth showing.
    pub(super) fn troubled_rounds(&self) -> Vec<&Round> {
        match self.rehearsal {
            Some(_) => self.rounds.iter().filter(|round| !round.ending.is_clean()).collect(),
            None => Vec::from_iter(self.rounds.iter().max_by_key(|round| round.badness())),
        }
    }

    fn write_phases(&self, f: &mut fmt::Formatter<'_>, rehearsal: &Rehearsal) -> fmt::Result {
        let mut write_row = |cells: [String; HEADINGS.len()], style: Style| {
            write!(f, "\n  {style}{:9}", cells[0])?;
            for (cell, heading) in cells.iter().zip(HEADINGS).skip(1) {
                write!(f, "  {cell:>width$}", width = heading.len().max(6))?;
            }
            write!(f, "{style:#}")
        };
        write_row(HEADINGS.map(String::from), FAINT)?;
        for phase in &rehearsal.deploy {
            write_row(phase.cells(), if phase.has_failures() { BAD } else { Style::new() })?;
        }
        writeln!(f)?;
        self.troubled_rounds().into_iter().try_for_each(|round| write_trouble(f, round))
    }

    fn write_rounds(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { answered, rejected, refused, lost, .. } = self.tally;
        let loss = if lost == 0 { GOOD } else { BAD };
        write!(f, "  answered {answered}   rejected by the guard {rejected}   refused {refused}")?;
        writeln!(f, "   {loss}lost {lost}{loss:#}")?;
        let statuses = &self.tally.statuses;
        if statuses.keys().any(|status| *status >= 300) {
            let counts: Vec<_> =
                statuses.iter().map(|(status, count)| format!("{count} × {status}")).collect();
            writeln!(f, "  {CAUTION}by status: {}{CAUTION:#}", counts.join(", "))?;
        }
        writeln!(f)?;

        let worst = self.rounds.iter().zip(1..).max_by_key(|(round, _)| round.badness());
        if let Some((round, number)) = worst {
            writeln!(f, "Round {number}, the worst:")?;
            timeline(f, self.rows(round))?;
            write_trouble(f, round)?;
        }
        Ok(())
    }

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

impl DeployPhase {
    /// Its row in the table with the [`HEADINGS`].
    pub(super) fn cells(&self) -> [String; HEADINGS.len()] {
        let tally = &self.tally;
        [
            self.phase.to_owned(),
            tally.answered.to_string(),
            tally.server_errors().to_string(),
            (tally.refused + tally.rejected).to_string(),
            tally.lost.to_string(),
            format!("{:.2} s", self.slowest.as_secs_f64()),
            self.jobs_left.to_string(),
            self.jobs_failed.to_string(),
        ]
    }

    pub(super) fn has_failures(&self) -> bool {
        let Tally { refused, rejected, lost, .. } = self.tally;
        self.tally.server_errors() + refused + rejected + lost + self.jobs_failed > 0
    }
}

fn write_trouble(f: &mut fmt::Formatter<'_>, round: &Round) -> fmt::Result {
    trouble(round).iter().try_for_each(|line| writeln!(f, "  {}", plain(line)))
}

/// A line for each blocker and each failure of a shutdown.
pub(super) fn trouble(round: &Round) -> Vec<String> {
    let mut lines = Vec::new();
    for blocker in &round.blockers {
        let verb = if blocker.cut { "cut" } else { "waited for" };
        let Blocker { owner, what, .. } = blocker;
        let age = Duration::from_millis(blocker.age_ms);
        let mut line = format!("{verb} {owner}: {what}, {age:.1?} old");
        if let Some(location) = &blocker.location {
            line += &format!(", from {location}");
        }
        lines.push(line);
    }
    lines.extend(round.failures.iter().cloned());
    lines
}
