//! The literals of a statement, which may be secrets or depend on the time.

use super::lexer::{Lexer, begins_word};

/// What the previous token was part of.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Number,
    /// The `$` or a digit of a parameter such as `$12`.
    Parameter,
    Text,
    Other,
}

/// Returns the statement without its comments, and with `?` in place of each string and number. It
/// stops at `limit` bytes of output, or at an unterminated quote or comment.
pub(crate) fn without_literals(sql: &str, limit: usize) -> String {
    let mut lexer = Lexer::new(sql);
    let mut shown = String::new();
    let mut previous = Part::Other;
    while shown.len() < limit {
        let unread = lexer.rest.len();
        let Ok(Some(token)) = lexer.token() else { break };
        let follows_gap = unread > lexer.rest.len() + token.len();
        let adjoining = if follows_gap { Part::Other } else { previous };
        let part = classify(token, adjoining);

        if follows_gap && !shown.is_empty() {
            shown.push(' ');
        }
        match part {
            Part::Number if adjoining == Part::Number => {}
            Part::Number | Part::Text => shown.push('?'),
            Part::Parameter | Part::Other => shown.push_str(token),
        }
        // If this string continues an `E'…'` on the previous line, the server reads the backslash
        // as an escape. The string may then not end here, so stop before any of it is shown.
        if token.starts_with('\'') && token.ends_with("\\'") {
            break;
        }
        previous = part;
    }
    shown
}

/// Whether a string may be a time such as `'now'`, which the server reads only when it parses the
/// statement.
pub(crate) fn has_relative_time(sql: &str) -> bool {
    const WORDS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];
    let is_relative = |word: &str| WORDS.iter().any(|known| word.eq_ignore_ascii_case(known));
    let mut lexer = Lexer::new(sql);
    while let Ok(Some(token)) = lexer.token() {
        let mut words = token.split(|c: char| !c.is_ascii_alphabetic());
        if classify(token, Part::Other) == Part::Text && words.any(is_relative) {
            return true;
        }
    }
    false
}

/// `adjoining` is what comes directly before the token.
fn classify(token: &str, adjoining: Part) -> Part {
    let is_digit = token.starts_with(|c: char| c.is_ascii_digit());
    // What follows a digit directly is more of the number: `1.5`, `1e3`, `0xff`.
    let continues_number =
        adjoining == Part::Number && (token.starts_with(begins_word) || token == ".");
    if token == "$" || (is_digit && adjoining == Part::Parameter) {
        Part::Parameter
    } else if is_digit || continues_number {
        Part::Number
    } else if token.ends_with('\'') || token.starts_with('$') {
        Part::Text
    } else {
        Part::Other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_and_comments_are_left_out() {
        for (sql, shown) in [
            (
                "select a1,  $12 from t -- hush\n where b = 'hush''s'",
                "select a1, $12 from t where b = ?",
            ),
            (r"select E'\'hush', $x$ hush $x$, /* hush */ -1.5e3, 0xff", "select ?, ?, -?, ?"),
            ("select E'a'\n'it\\'s hush'", "select ? ?"),
            ("select \"it's\", b'10', 'hush", "select \"it's\", b?,"),
        ] {
            assert_eq!(without_literals(sql, 100), shown);
        }
    }
}
