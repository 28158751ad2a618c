//! The comments that say how a file is to be run: igo's own, and those of other tools.

use std::ops::Range;

use crate::sql::Comment;

pub(super) const NO_TRANSACTION: &str = "no-transaction";

/// What a comment means.
#[derive(PartialEq)]
enum Marker {
    Up,
    Down,
    NoTransaction,
}

/// The comments of dbmate, goose, sql-migrate, node-pg-migrate, MyBatis, Play and tern, in lower
/// case and without dashes at their ends.
const MARKERS: [(&str, &[Marker]); 17] = [
    ("migrate:up", &[Marker::Up]),
    ("migrate:up transaction:true", &[Marker::Up]),
    ("migrate:up transaction:false", &[Marker::Up, Marker::NoTransaction]),
    ("migrate:down", &[Marker::Down]),
    ("+goose up", &[Marker::Up]),
    ("+goose no transaction", &[Marker::NoTransaction]),
    ("+goose down", &[Marker::Down]),
    ("+migrate up", &[Marker::Up]),
    ("+migrate up notransaction", &[Marker::Up, Marker::NoTransaction]),
    ("+migrate down", &[Marker::Down]),
    ("up migration", &[Marker::Up]),
    ("down migration", &[Marker::Down]),
    ("//@undo", &[Marker::Down]),
    ("!ups", &[Marker::Up]),
    ("!downs", &[Marker::Down]),
    ("create above / drop below", &[Marker::Down]),
    ("tern: disable-tx", &[Marker::NoTransaction]),
];
/// The options that may follow a marker for the way down, and that concern only that section.
const DOWN_OPTIONS: [&str; 3] = [" transaction:true", " transaction:false", " notransaction"];

/// What a file's comments ask for.
pub(super) struct Directives {
    /// The lines to apply, counting from 1. The others undo the migration.
    pub(super) up_sections: Vec<Range<usize>>,
    pub(super) is_transactional: bool,
    /// The kinds of finding that the author has accepted.
    pub(super) allowed: Vec<String>,
}

impl Directives {
    pub(super) fn read(sql: &str, comments: &[Comment<'_>]) -> Self {
        let mut directives = Self {
            up_sections: Vec::new(),
            is_transactional: !begins_with_no_transaction(sql),
            allowed: Vec::new(),
        };
        let mut up_since = Some(1);
        for comment in comments {
            let text = normalize(comment.text);
            if let Some(kinds) = allowed_kinds(&text) {
                directives.allowed.extend(kinds);
            }
            for marker in markers_in(&text) {
                match (marker, up_since) {
                    (Marker::Up, None) => up_since = Some(comment.line),
                    (Marker::Down, Some(start)) => {
                        // Its own line is kept, since a statement may stand before it there.
                        directives.up_sections.push(start..comment.line + 1);
                        up_since = None;
                    }
                    (Marker::NoTransaction, _) => directives.is_transactional = false,
                    _ => {}
                }
            }
        }
        if let Some(start) = up_since {
            directives.up_sections.push(start..usize::MAX);
        }
        directives
    }
}

/// igo's marker must be the first line, though other directives may come before it.
fn begins_with_no_transaction(sql: &str) -> bool {
    for line in sql.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let Some(comment) = line.strip_prefix("--") else { return false };
        if comment.trim() == NO_TRANSACTION {
            return true;
        }
        let text = normalize(comment);
        if allowed_kinds(&text).is_none() && !markers_in(&text).contains(&Marker::Up) {
            return false;
        }
    }
    false
}

fn normalize(comment: &str) -> String {
    let words: Vec<_> = comment.trim_matches(['-', ' ']).split_whitespace().collect();
    words.join(" ").to_lowercase()
}

fn markers_in(text: &str) -> &'static [Marker] {
    let look_up = |text: &str| MARKERS.iter().find(|(known, _)| *known == text);
    let without_option = || DOWN_OPTIONS.iter().find_map(|option| text.strip_suffix(option));
    match look_up(text).or_else(|| look_up(without_option()?)) {
        Some((_, markers)) => markers,
        None => &[],
    }
}

/// Reads `igo: allow blocks, breaks`. A reason may follow the kinds.
fn allowed_kinds(text: &str) -> Option<Vec<String>> {
    let rest = text.strip_prefix("igo:")?.trim_start().strip_prefix("allow ")?;
    let words = rest.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let kinds = words.take_while(|word| ["blocks", "breaks", "and"].contains(word));
    Some(kinds.map(str::to_owned).collect())
}
