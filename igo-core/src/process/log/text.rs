//! The fields of a line of the text log.

use std::fmt::{self, Write};

use tracing::field::Field;
use tracing_subscriber::{
    field::RecordFields,
    fmt::{FormatFields, format::Writer},
};

pub(super) struct TextFields;

impl<'a> FormatFields<'a> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut out: Writer<'a>, fields: R) -> fmt::Result {
        let mut gap = "";
        let mut outcome = Ok(());
        fields.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let written = match field.name() {
                // These fields give the source of a `log` crate record, which its target already
                // shows.
                name if name.starts_with("log.") => return,
                "message" => write!(OneLine(&mut out), "{gap}{value:?}"),
                "backtrace" => write!(out, "{gap}backtrace={value:?}"),
                name => write!(OneLine(&mut out), "{gap}{name}={value:?}"),
            };
            outcome = outcome.and(written);
            gap = " ";
        });
        outcome
    }
}

/// Escapes characters with which a client's text could forge a log line or control a terminal.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for c in text.chars() {
            match c {
                // Line separators, and the marks that reverse the direction of text.
                '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                    write!(self.0, "{}", c.escape_unicode())?;
                }
                _ if c.is_control() => write!(self.0, "{}", c.escape_default())?,
                _ => self.0.write_char(c)?,
            }
        }
        Ok(())
    }
}
