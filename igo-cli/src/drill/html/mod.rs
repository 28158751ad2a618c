//! The report as one page, which has no script and loads nothing.

mod chart;
mod text;

use std::fmt;

use self::{chart::Chart, text::Text};
use super::{
    outcome::{Report, Tally},
    render::{HEADINGS, trouble},
};

pub(super) struct Page<'a>(pub(super) &'a Report);

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let verdict = if report.passed { "passed" } else { "failed" };
        writeln!(f, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(f, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
        writeln!(f, "<title>The drill {verdict}</title>")?;
        writeln!(f, "<style>\n{}</style>", include_str!("style.css"))?;
        writeln!(f, r#"<h1>The drill <span class="{verdict}">{verdict}</span></h1>"#)?;
        writeln!(f, r#"<p class="faint">{}</p>"#, Text(&report.title()))?;
        writeln!(f, "{}", Chart::new(&report.timeline))?;
        self.write_table(f)?;
        self.write_findings(f)?;
        writeln!(f, "</html>")
    }
}

impl Page<'_> {
    fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "<table>")?;
        if let Some(rehearsal) = &self.0.rehearsal {
            write_row(f, "faint", &HEADINGS)?;
            for phase in &rehearsal.deploy {
                write_row(f, if phase.has_failures() { "failed" } else { "" }, &phase.cells())?;
            }
        } else {
            write_row(f, "faint", &["round", "answered", "5xx", "rejected", "refused", "lost"])?;
            for (round, number) in self.0.rounds.iter().zip(1..) {
                let Tally { answered, rejected, refused, lost, .. } = round.tally;
                let cells =
                    [number, answered, round.tally.server_errors(), rejected, refused, lost];
                write_row(f, if lost > 0 { "failed" } else { "" }, &cells.map(|n| n.to_string()))?;
            }
        }
        writeln!(f, "</table>")
    }

    fn write_findings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.0.findings {
            let class = if finding.fails { "problem" } else { "hint" };
            let (summary, advice) = (Text(&finding.summary), Text(&finding.advice));
            writeln!(f, r#"<section class="{class}"><p><b>{class}:</b> {summary}</p>"#)?;
            writeln!(f, r#"<p class="faint">{advice}</p></section>"#)?;
        }
        for line in self.0.troubled_rounds().into_iter().flat_map(trouble) {
            writeln!(f, "<pre>{}</pre>", Text(&line))?;
        }
        Ok(())
    }
}

fn write_row(f: &mut fmt::Formatter<'_>, class: &str, cells: &[impl AsRef<str>]) -> fmt::Result {
    write!(f, r#"<tr class="{class}">"#)?;
    for cell in cells {
        write!(f, "<td>{}</td>", Text(cell.as_ref()))?;
    }
    writeln!(f, "</tr>")
}
