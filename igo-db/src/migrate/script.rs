//! A file, divided into the parts that commit one after another.

use std::{mem, ops::Range};

use igo_core::{
    Result,
    anyhow::{Context, bail, ensure},
};

use super::{
    directives::{Directives, NO_TRANSACTION},
    folder::File,
    statement::Way,
};
use crate::sql::{self, Split, Statement};

pub(super) struct Script<'a> {
    pub(super) file: &'a File,
    /// The parts that commit before the file is recorded in the history.
    pub(super) parts: Vec<Part<'a>>,
    /// The transaction that also records the file. In most files it has every statement.
    pub(super) last: Block<'a>,
    /// The kinds of finding that the author has accepted.
    pub(super) allowed: Vec<String>,
}

pub(super) enum Part<'a> {
    Block(Block<'a>),
    /// A statement of a `-- no-transaction` file that is outside of any `BEGIN`.
    Alone(Statement<'a>),
}

/// The statements of one transaction.
pub(super) struct Block<'a> {
    /// The file's own `BEGIN` may name an isolation level.
    pub(super) begin: &'a str,
    pub(super) statements: Vec<Statement<'a>>,
    pub(super) end: End<'a>,
}

pub(super) enum End<'a> {
    /// With the line of the file's own `COMMIT`, if it has one here.
    Commit(Option<usize>),
    /// The file's own `ROLLBACK` or `PREPARE TRANSACTION`.
    Abandon(Statement<'a>),
}

/// What a statement does to the transaction.
#[derive(Clone, Copy, PartialEq)]
enum Control {
    Begin,
    Commit,
    Abandon,
}

impl<'a> Script<'a> {
    /// Returns an error if the file cannot run as it is written.
    pub(super) fn parse(file: &'a File) -> Result<Self> {
        Self::parse_text(file).with_context(|| file.name.clone())
    }

    fn parse_text(file: &'a File) -> Result<Self> {
        let sql = file.sql();
        ensure!(!sql.contains('\0'), "it has a NUL character: save it as UTF-8");
        let Split { comments, .. } = sql::split(sql, 1)?;
        let Directives { up_sections, is_transactional, allowed } =
            Directives::read(sql, &comments);
        // Each section is split by itself, since its last statement may lack the semicolon.
        let mut statements = Vec::new();
        for lines in up_sections {
            statements.extend(sql::split(text_of(sql, &lines), lines.start)?.statements);
        }
        let (parts, last) = if is_transactional {
            divide_at_commits(statements)?
        } else {
            (divide_into_statements(statements)?, Block::new("BEGIN"))
        };
        Ok(Self { file, parts, last, allowed })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.last.statements.is_empty()
    }
}

impl Part<'_> {
    /// The line on which its last statement begins.
    pub(super) fn last_line(&self) -> Option<usize> {
        match self {
            Self::Alone(statement) => Some(statement.line),
            Self::Block(block) => block.end.line(),
        }
    }
}

impl<'a> Block<'a> {
    fn new(begin: &'a str) -> Self {
        Self { begin, statements: Vec::new(), end: End::Commit(None) }
    }

    /// Ends this block, and leaves the next one in its place.
    fn finish(&mut self, end: End<'a>, is_chained: bool) -> Self {
        let next = Self::new(if is_chained { self.begin } else { "BEGIN" });
        Self { end, ..mem::replace(self, next) }
    }
}

impl End<'_> {
    pub(super) fn line(&self) -> Option<usize> {
        match self {
            Self::Commit(line) => *line,
            Self::Abandon(statement) => Some(statement.line),
        }
    }

    pub(super) fn sql(&self) -> &str {
        match self {
            Self::Commit(_) => "COMMIT",
            Self::Abandon(statement) if statement.begins_with("prepare") => statement.text,
            Self::Abandon(_) => "ROLLBACK",
        }
    }
}

/// In an ordinary file every statement is in a transaction, and each `COMMIT` begins the next one.
fn divide_at_commits(statements: Vec<Statement<'_>>) -> Result<(Vec<Part<'_>>, Block<'_>)> {
    let mut blocks = Vec::new();
    let mut current = Block::new("BEGIN");
    for statement in statements {
        match control(&statement) {
            Some(Control::Begin) if current.statements.is_empty() => current.begin = statement.text,
            Some(Control::Begin) => {}
            Some(Control::Commit) => {
                let end = End::Commit(Some(statement.line));
                blocks.push(current.finish(end, statement.has("and chain")));
            }
            None if Way::of(&statement) == Way::InTransaction => current.statements.push(statement),
            Some(Control::Abandon) | None => bail!(
                "line {} cannot run in the file's transaction: begin the file with \
                 `-- {NO_TRANSACTION}`",
                statement.line
            ),
        }
    }
    blocks.push(current);
    blocks.retain(|block| !block.statements.is_empty());
    let last = blocks.pop().unwrap_or(Block::new("BEGIN"));
    Ok((blocks.into_iter().map(Part::Block).collect(), last))
}

/// In a `-- no-transaction` file only the statements after a `BEGIN` share a transaction.
fn divide_into_statements(statements: Vec<Statement<'_>>) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    let mut current = Block::new("BEGIN");
    let mut open_since = None;
    for statement in statements {
        let line = statement.line;
        let is_chained = statement.has("and chain");
        let end = match (control(&statement), open_since) {
            (Some(Control::Commit), Some(_)) => End::Commit(Some(line)),
            (Some(Control::Abandon), Some(_)) => End::Abandon(statement),
            (Some(Control::Begin), None) => {
                current.begin = statement.text;
                open_since = Some(line);
                continue;
            }
            // The server would only warn of a second `BEGIN`, or of an end without one.
            (Some(_), _) => continue,
            (None, Some(_)) => {
                current.statements.push(statement);
                continue;
            }
            (None, None) => {
                parts.push(Part::Alone(statement));
                continue;
            }
        };
        parts.push(Part::Block(current.finish(end, is_chained)));
        open_since = if is_chained { Some(line) } else { None };
    }
    if let Some(line) = open_since {
        bail!("line {line}: this transaction is never committed");
    }
    Ok(parts)
}

fn control(statement: &Statement<'_>) -> Option<Control> {
    let is_any = |phrases: &[&str]| statement.begins_with_any(phrases);
    if is_any(&["commit prepared", "rollback prepared"]) {
        None
    } else if is_any(&["begin", "start transaction"]) {
        Some(Control::Begin)
    } else if is_any(&["commit", "end"]) {
        Some(Control::Commit)
    } else if is_any(&["prepare transaction", "rollback", "abort"]) && !statement.has("to") {
        Some(Control::Abandon)
    } else {
        None
    }
}

/// The text of these lines, which count from 1.
fn text_of<'a>(sql: &'a str, lines: &Range<usize>) -> &'a str {
    let offset_of = |line: usize| sql.split_inclusive('\n').take(line - 1).map(str::len).sum();
    &sql[offset_of(lines.start)..offset_of(lines.end)]
}
