//! Taking samples, and printing them.

use std::{array, time::Duration};

/// The median of each figure, for each subject. They take turns, so that noise meets them alike.
pub(crate) fn medians<S, const SUBJECTS: usize, const FIGURES: usize>(
    rounds: usize,
    subjects: &[S; SUBJECTS],
    mut sample: impl FnMut(&S) -> [f64; FIGURES],
) -> [[f64; SUBJECTS]; FIGURES] {
    let mut samples: Vec<_> = (0..rounds).map(|_| subjects.each_ref().map(&mut sample)).collect();
    array::from_fn(|figure| {
        array::from_fn(|subject| {
            samples.sort_by(|a, b| a[subject][figure].total_cmp(&b[subject][figure]));
            samples[rounds / 2][subject][figure]
        })
    })
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// The first subject is igo, and the second its yardstick.
pub(crate) fn heading(subjects: &[&str]) {
    println!("\n| | {} | {} ÷ {} |", subjects.join(" | "), subjects[0], subjects[1]);
    println!("|---|{}", "--:|".repeat(subjects.len() + 1));
}

pub(crate) fn row(measure: &str, decimals: usize, figures: &[f64]) {
    let cells: String = figures.iter().map(|figure| format!(" {figure:.decimals$} |")).collect();
    println!("| {measure} |{cells} {:.2} |", figures[0] / figures[1]);
}
