//! Why a file has failed, how far it got, and how to go on.

use std::fmt;

use tokio_postgres::error::{ErrorPosition, SqlState};

use super::statement::Way;
use crate::{error::explain, sql::Statement};

/// A place in a file.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) file: &'a str,
    /// It is `None` for igo's own statements, such as those that record the file.
    pub(super) line: Option<usize>,
}

/// An error from the server, and the statement of the file that has caused it.
pub(super) struct Refusal<'a> {
    pub(super) error: tokio_postgres::Error,
    pub(super) statement: Option<&'a Statement<'a>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) struct Failure {
    file: String,
    line: Option<usize>,
    cause: String,
    remedy: Option<String>,
    /// What stays in the database.
    pub(super) kept: Kept,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kept {
    Nothing,
    /// The statements up to the one that begins on this line.
    UpTo(usize),
    /// Everything before the failed statement, and perhaps a part of its own work.
    PartOfStatement,
}

impl<'a> Refusal<'a> {
    pub(super) fn of(statement: &'a Statement<'a>) -> impl Fn(tokio_postgres::Error) -> Self {
        move |error| Self { error, statement: Some(statement) }
    }

    /// The line that the server points at, or else the one on which the statement begins.
    pub(super) fn line(&self) -> Option<usize> {
        let statement = self.statement?;
        let position = match self.error.as_db_error().and_then(|error| error.position()) {
            Some(ErrorPosition::Original(position)) => *position as usize,
            _ => 0,
        };
        let line_ends = statement.text.chars().take(position).filter(|c| *c == '\n').count();
        Some(statement.line + line_ends)
    }

    fn remedy(&self) -> Option<String> {
        let statement = self.statement?;
        if self.error.code() == Some(&SqlState::DUPLICATE_SCHEMA) {
            let schema = statement.word(2).unwrap_or("NAME");
            return Some(format!(
                "If this file comes from pg_dump, make it again with --exclude-schema={schema}, or \
                 delete the statements for that schema"
            ));
        }
        if Way::of(statement) == Way::Concurrently {
            let remedy = "If it has left an invalid index, `drop index concurrently` removes that";
            return Some(remedy.to_owned());
        }
        None
    }
}

impl From<tokio_postgres::Error> for Refusal<'_> {
    fn from(error: tokio_postgres::Error) -> Self {
        Self { error, statement: None }
    }
}

impl Failure {
    pub(super) fn new(place: Place<'_>, cause: String) -> Self {
        Self {
            file: place.file.to_owned(),
            line: place.line,
            cause,
            remedy: None,
            kept: Kept::Nothing,
        }
    }

    pub(super) fn refused(file: &str, refusal: &Refusal<'_>) -> Self {
        let failure = Self::new(Place { file, line: refusal.line() }, explain(&refusal.error));
        Self { remedy: refusal.remedy(), ..failure }
    }

    pub(super) fn has_left_nothing(&self) -> bool {
        self.kept == Kept::Nothing
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file)?;
        if let Some(line) = self.line {
            write!(f, ": line {line}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", Place { file: &self.file, line: self.line }, self.cause)?;
        if let Some(remedy) = &self.remedy {
            write!(f, ". {remedy}")?;
        }
        match self.kept {
            Kept::Nothing => return Ok(()),
            Kept::UpTo(line) => write!(f, ". What the file committed up to line {line} stays")?,
            Kept::PartOfStatement => f.write_str(
                ". What the file committed before this statement stays, and so may a part of this one",
            )?,
        }
        f.write_str(
            ". The next run begins at the file's first line, so first undo that part, or make it \
             safe to repeat, as with `if not exists`",
        )
    }
}
