//! Reads SQL token by token, following psql's rules.

use igo_core::{Result, anyhow::bail};

pub(super) struct Lexer<'a> {
    /// The text that has not been read yet.
    pub(super) rest: &'a str,
    /// The line on which `rest` begins, counting from 1.
    pub(super) line: usize,
    /// The `--` comments that have been skipped so far.
    pub(super) comments: Vec<Comment<'a>>,
}

/// A comment that begins with `--`.
#[derive(Debug)]
pub(crate) struct Comment<'a> {
    /// Its text, without the dashes and the space around it.
    pub(crate) text: &'a str,
    pub(crate) line: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(sql: &'a str) -> Self {
        Self { rest: sql, line: 1, comments: Vec::new() }
    }

    /// The next word, quoted text or single character.
    pub(super) fn token(&mut self) -> Result<Option<&'a str>> {
        self.skip_blanks()?;
        let rest = self.rest;
        let length = match rest.as_bytes() {
            [] => return Ok(None),
            [b'e' | b'E', b'\'', ..] => quoted_length(&rest[1..], true).map(|length| length + 1),
            [b'\'' | b'"', ..] => quoted_length(rest, false),
            _ if let Some(tag) = dollar_tag(rest) => {
                rest[tag.len()..].find(tag).map(|body| body + 2 * tag.len())
            }
            _ if rest.starts_with(begins_word) => {
                Some(rest.find(|c| !continues_word(c) && c != '$').unwrap_or(rest.len()))
            }
            _ => Some(1),
        };
        self.take_closed(length, "quoted text").map(Some)
    }

    /// Skips white space and comments.
    pub(super) fn skip_blanks(&mut self) -> Result {
        loop {
            self.take(self.rest.len() - self.rest.trim_ascii_start().len());
            if self.rest.starts_with("--") {
                let line = self.line;
                let text = self.take_line().trim_start_matches('-').trim();
                self.comments.push(Comment { text, line });
            } else if self.rest.starts_with("/*") {
                self.take_closed(comment_length(self.rest), "comment")?;
            } else {
                return Ok(());
            }
        }
    }

    pub(super) fn take_line(&mut self) -> &'a str {
        match self.rest.find(['\n', '\r']) {
            Some(end) => self.take(end + 1),
            None => self.take(self.rest.len()),
        }
    }

    /// Takes `length` bytes. `None` means that the end of `what` was not found, which is an error.
    pub(super) fn take_closed(&mut self, length: Option<usize>, what: &str) -> Result<&'a str> {
        match length {
            Some(length) => Ok(self.take(length)),
            None => bail!("line {}: this {what} never ends", self.line),
        }
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }
}

pub(super) fn begins_word(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || !c.is_ascii()
}

fn continues_word(c: char) -> bool {
    begins_word(c) || c.is_ascii_digit()
}

/// Returns the `$tag$` with which `text` begins. `$1` is a parameter, and begins no tag.
fn dollar_tag(text: &str) -> Option<&str> {
    let after_dollar = text.strip_prefix('$')?;
    if after_dollar.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let name_length = after_dollar.find(|c| !continues_word(c))?;
    after_dollar[name_length..].starts_with('$').then(|| &text[..name_length + 2])
}

/// Returns the length of the quoted text at the start of `text`, including the quotes. A doubled
/// quote is an escaped quote.
fn quoted_length(text: &str, has_escapes: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let quote = bytes[0];
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\\' if has_escapes => at += 2,
            byte if byte != quote => at += 1,
            _ if bytes.get(at + 1) == Some(&quote) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

/// Returns the length of the block comment at the start of `text`. Block comments can nest.
fn comment_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    let mut at = 0;
    loop {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => {
                depth += 1;
                at += 2;
            }
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => {
                depth -= 1;
                at += 2;
            }
            _ => at += 1,
        }
    }
}
