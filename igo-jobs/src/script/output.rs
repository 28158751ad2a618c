//! The standard output of `igo exec jobs`.

use std::io::{self, Write};

use igo_core::Result;
use serde::Serialize;

use super::command::Format;

impl Format {
    /// Prints `value` as JSON, or else its `text`.
    pub(super) fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result {
        let line = match self {
            Self::Text => text(),
            Self::Json => serde_json::to_string(value)?,
        };
        match writeln!(io::stdout(), "{line}") {
            // A reader such as `head` may exit early.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}
