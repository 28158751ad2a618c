//! The failures that an app can record.

use std::fmt;

use serde::Serialize;

/// One thing that went wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The kind of failure, which determines the exit code.
    pub kind: FailureKind,
    /// The plugin, worker, hook or step at fault.
    pub source: String,
    /// The error with its causes, or the panic's message.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.source, self.message)
    }
}

/// The kinds of failure. All but `Script` are keys of `shutdown.exit_codes`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// A step ran out of time.
    Timeout,
    /// A hook returned an error or panicked.
    Hook,
    /// A plugin's step returned an error or panicked, or a worker returned an error.
    Plugin,
    /// The settings, assembly or a plugin's `start` failed.
    Start,
    /// Assembly, a worker or a script panicked.
    Crash,
    /// A second signal forced the exit.
    SecondSignal,
    /// The script of [`App::exec`](crate::App::exec) returned an error.
    Script,
}
