//! What the check has to say about one statement.

use std::fmt;

use serde::{Serialize, Serializer};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Blocks,
    Breaks,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Weight {
    Fails,
    /// It would fail, but the file accepts its kind.
    Accepted,
    Note,
}

/// A finding that has no place yet.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Remark {
    pub(super) kind: Kind,
    #[serde(rename = "fails", serialize_with = "fails")]
    pub(super) weight: Weight,
    /// What the statement does, and what the service's users would see.
    pub(super) summary: String,
    /// The safe way to make the same change.
    pub(super) advice: String,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    #[serde(flatten)]
    pub(super) remark: Remark,
    pub(super) file: String,
    pub(super) line: usize,
}

impl Remark {
    pub(super) fn failure(kind: Kind, summary: String, advice: impl Into<String>) -> Self {
        Self { kind, weight: Weight::Fails, summary, advice: advice.into() }
    }

    pub(super) fn note(kind: Kind, summary: String, advice: impl Into<String>) -> Self {
        Self { kind, weight: Weight::Note, summary, advice: advice.into() }
    }
}

impl Finding {
    pub(super) fn fails(&self) -> bool {
        self.remark.weight == Weight::Fails
    }

    pub(super) fn log(&self) {
        let Self { remark: Remark { kind, weight, summary, advice }, file, line } = self;
        match weight {
            Weight::Fails => tracing::warn!(
                target: "igo",
                "in a deploy, {file}: line {line} {kind} the release that is serving. {summary} \
                 {advice}"
            ),
            Weight::Note => {
                tracing::info!(target: "igo", "{file}: line {line}: {summary} {advice}")
            }
            Weight::Accepted => {}
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Blocks => "blocks",
            Self::Breaks => "breaks",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { remark: Remark { kind, weight, summary, advice }, file, line } = self;
        write!(f, "{file}: line {line}: ")?;
        match weight {
            Weight::Fails => writeln!(f, "{kind}")?,
            Weight::Accepted => writeln!(f, "{kind}, which the file allows")?,
            Weight::Note => writeln!(f, "note")?,
        }
        writeln!(f, "  {}\n  {}", printable(summary), printable(advice))
    }
}

/// A quoted name may hold any character, also one that controls a terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn fails<S: Serializer>(weight: &Weight, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(*weight == Weight::Fails)
}
