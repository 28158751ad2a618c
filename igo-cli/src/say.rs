//! Lines for the person at the terminal. anstream drops the colour for pipes and for `NO_COLOR`.

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};

pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dimmed();

/// Prints what igo is doing, aligned with Cargo's own status lines.
pub(crate) fn status(verb: &str, rest: impl Display) {
    line(format_args!("{GOOD}{verb:>12}{GOOD:#} {rest}"));
}

pub(crate) fn warning(message: impl Display) {
    line(format_args!("{CAUTION}warning{CAUTION:#}: {message}"));
}

pub(crate) fn error(message: impl Display) {
    line(format_args!("{BAD}error{BAD:#}: {message}"));
}

/// Writes to standard error. Standard output is reserved for results and for the app.
fn line(text: impl Display) {
    // If standard error is closed, there is nowhere to say so.
    let _ = writeln!(anstream::stderr(), "{text}");
}
