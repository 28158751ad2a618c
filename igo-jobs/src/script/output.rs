//! The standard output of `igo exec jobs`.

use std::{
    fmt::Display,
    io::{self, Write},
};

use igo_core::Result;

/// Prints a line. A broken pipe is not an error, since a reader such as `head` may exit early.
pub(super) fn print(text: impl Display) -> Result {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
