//! A timeline as a picture in SVG: the phases, latency, outcomes and each process's life.

use std::{
    fmt,
    time::{Duration, Instant},
};

use super::text::Text;
use crate::drill::timeline::{SLICE, Slice, Span, Timeline};

const WIDTH: f64 = 960.0;
/// The labels stand to the left of this.
const LEFT: f64 = 110.0;
const RIGHT: f64 = WIDTH - 20.0;
const MAX_COLUMNS: usize = 200;
/// The height of the plot of latency, and of the one of outcomes.
const PLOT: f64 = 110.0;
const LATENCY_TOP: f64 = 50.0;
const OUTCOMES_TOP: f64 = LATENCY_TOP + PLOT + 34.0;
const LIVES_TOP: f64 = OUTCOMES_TOP + PLOT + 16.0;
const LIFE: f64 = 22.0;
/// A single failure among thousands of answers must still be visible.
const SMALLEST_FAILURE: f64 = 4.0;
/// The bottom of the latency's logarithmic scale.
const FASTEST: Duration = Duration::from_micros(100);

pub(super) struct Chart<'a> {
    timeline: &'a Timeline,
    columns: Vec<Slice>,
    /// How long each column lasts.
    period: Duration,
    length: Duration,
}

impl<'a> Chart<'a> {
    pub(super) fn new(timeline: &'a Timeline) -> Self {
        let length = (timeline.ended - timeline.began).max(SLICE);
        let slices_in_column = (length.div_duration_f64(SLICE) as usize).div_ceil(MAX_COLUMNS);
        let mut columns = Vec::new();
        for slices in timeline.slices.chunks(slices_in_column) {
            let mut column = Slice::default();
            slices.iter().for_each(|slice| column += *slice);
            columns.push(column);
        }
        Self { timeline, columns, period: SLICE * slices_in_column as u32, length }
    }

    fn x(&self, since_start: Duration) -> f64 {
        LEFT + (RIGHT - LEFT) * since_start.div_duration_f64(self.length).min(1.0)
    }

    fn x_at(&self, time: Instant) -> f64 {
        self.x(time.saturating_duration_since(self.timeline.began))
    }

    fn bottom(&self) -> f64 {
        LIVES_TOP + LIFE * self.timeline.lives.len() as f64
    }

    /// Each column with its left and right edge.
    fn placed_columns(&self) -> impl Iterator<Item = (&Slice, f64, f64)> {
        let edge = |index: u32| self.x(self.period * index);
        self.columns
            .iter()
            .zip(0..)
            .map(move |(column, index)| (column, edge(index), edge(index + 1)))
    }

    fn write_phases(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (phase, class) in self.timeline.phases.iter().zip(["odd", "even"].into_iter().cycle()) {
            let (left, right) = (self.x_at(phase.from), self.x_at(phase.to));
            write_rect(f, class, left, right, 0.0, self.bottom())?;
            write_text(f, "phase", left + 4.0, 16.0, phase.name)?;
        }
        Ok(())
    }

    fn write_latency(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slowest = self.columns.iter().map(|column| column.slowest).max().unwrap_or_default();
        let decade = |latency: Duration| latency.max(FASTEST).div_duration_f64(FASTEST).log10();
        let decades = decade(slowest).ceil().max(1.0);
        let y = |latency| LATENCY_TOP + PLOT * (1.0 - decade(latency) / decades);

        write_legend(f, LATENCY_TOP - 10.0, "latency", &["slowest", "mean"])?;
        for power in 0..=decades as u32 {
            let latency = FASTEST * 10_u32.pow(power);
            write_level(f, y(latency), &format!("{latency:?}"))?;
        }
        for (column, left, right) in self.placed_columns() {
            if !column.slowest.is_zero() {
                write_rect(f, "slowest", left, right, y(column.slowest), y(FASTEST))?;
                write_rect(f, "mean", left, right, y(column.mean_latency()), y(FASTEST))?;
            }
        }
        Ok(())
    }

    fn write_outcomes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most = self.columns.iter().map(Slice::requests).max().unwrap_or(0).max(1);
        let floor = OUTCOMES_TOP + PLOT;
        write_legend(
            f,
            OUTCOMES_TOP - 10.0,
            "requests",
            &["answered", "error", "refused", "lost"],
        )?;
        let rate = f64::from(most) / self.period.as_secs_f64();
        write_level(f, OUTCOMES_TOP, &format!("{rate:.0}/s"))?;
        write_level(f, floor, "0")?;
        for (column, left, right) in self.placed_columns() {
            let mut top = floor;
            for (class, count, smallest) in [
                ("lost", column.lost, SMALLEST_FAILURE),
                ("refused", column.turned_away, SMALLEST_FAILURE),
                ("error", column.server_errors, SMALLEST_FAILURE),
                ("answered", column.answered, 1.0),
            ] {
                if count > 0 {
                    let height = (PLOT * f64::from(count) / f64::from(most)).max(smallest);
                    write_rect(f, class, left, right, top - height, top)?;
                    top -= height;
                }
            }
        }
        Ok(())
    }

    fn write_lives(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (life, row) in self.timeline.lives.iter().zip(0..) {
            let top = LIVES_TOP + LIFE * f64::from(row);
            write_text(f, "label", LEFT - 8.0, top + 13.0, &life.name)?;
            for Span { name, from, to } in &life.spans {
                let left = self.x_at(*from);
                let right = self.x_at(*to).max(left + 2.0);
                write_rect(f, name, left, right, top, top + LIFE - 5.0)?;
                if right - left > 7.0 * name.len() as f64 {
                    write_text(f, "inside", left + 4.0, top + 12.5, name)?;
                }
            }
        }
        Ok(())
    }

    fn write_axis(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let round_steps =
            (0..9).flat_map(|power| [1, 2, 5].map(|digit| SLICE * digit * 10_u32.pow(power)));
        let step =
            round_steps.into_iter().find(|step| *step * 12 >= self.length).unwrap_or(self.length);
        for time in (0..).map(|index| step * index).take_while(|time| *time <= self.length) {
            let label = format!("{} s", time.as_millis() as f64 / 1000.0);
            write_text(f, "tick", self.x(time), self.bottom() + 16.0, &label)?;
        }
        Ok(())
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let height = self.bottom() + 24.0;
        let label = "Latency, outcomes and processes over time";
        writeln!(f, r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{label}">"#)?;
        self.write_phases(f)?;
        self.write_latency(f)?;
        self.write_outcomes(f)?;
        self.write_lives(f)?;
        self.write_axis(f)?;
        write!(f, "</svg>")
    }
}

fn write_legend(f: &mut fmt::Formatter<'_>, y: f64, title: &str, classes: &[&str]) -> fmt::Result {
    write_text(f, "label phase", LEFT - 8.0, y - 4.0, title)?;
    for (class, index) in classes.iter().zip(0..) {
        let x = LEFT + 4.0 + 84.0 * f64::from(index);
        write_rect(f, class, x, x + 9.0, y - 13.0, y - 4.0)?;
        write_text(f, "", x + 13.0, y - 4.0, class)?;
    }
    Ok(())
}

/// A horizontal line of the grid, with its value.
fn write_level(f: &mut fmt::Formatter<'_>, y: f64, value: &str) -> fmt::Result {
    write_rect(f, "grid", LEFT, RIGHT, y - 0.5, y + 0.5)?;
    write_text(f, "label", LEFT - 8.0, y + 4.0, value)
}

fn write_rect(
    f: &mut fmt::Formatter<'_>,
    class: &str,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
) -> fmt::Result {
    let (width, height) = (right - left, bottom - top);
    writeln!(
        f,
        r#"<rect class="{class}" x="{left:.2}" y="{top:.1}" width="{width:.2}" height="{height:.1}"/>"#
    )
}

fn write_text(f: &mut fmt::Formatter<'_>, class: &str, x: f64, y: f64, text: &str) -> fmt::Result {
    writeln!(f, r#"<text class="{class}" x="{x:.1}" y="{y:.1}">{}</text>"#, Text(text))
}
