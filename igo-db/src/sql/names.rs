//! The keywords and identifiers of a statement.

use super::lexer::{Lexer, begins_word};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Name {
    /// As the server reads it: in lower case, unless it was quoted.
    pub(crate) text: String,
    /// Whether a parenthesis follows it.
    pub(crate) is_called: bool,
}

/// Returns `None` if the statement has a name that cannot be read, or a quote that never ends.
pub(crate) fn names(sql: &str) -> Option<Vec<Name>> {
    let mut lexer = Lexer::new(sql);
    let mut tokens = Vec::new();
    while let Some(token) = lexer.token().ok()? {
        tokens.push(token);
    }

    let mut names = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let next = tokens.get(index + 1).copied();
        let text = if let Some(quoted) = token.strip_prefix('"') {
            quoted.strip_suffix('"')?.replace("\"\"", "\"")
        } else if token.eq_ignore_ascii_case("u") && next == Some("&") {
            // This begins a name with Unicode escapes.
            return None;
        } else if token.starts_with(begins_word) && !token.ends_with('\'') {
            token.to_ascii_lowercase()
        } else {
            continue;
        };
        names.push(Name { text, is_called: next == Some("(") });
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_the_server_reads_them() {
        let found = names(r#"SELECT F /* no */ (e'no', $x$no$x$, $1), 'no' From s."A""b" -- no"#);
        let found: Vec<_> =
            found.unwrap().into_iter().map(|name| (name.text, name.is_called)).collect();
        let expected =
            [("select", false), ("f", true), ("from", false), ("s", false), ("A\"b", false)];
        assert_eq!(found, expected.map(|(text, is_called)| (text.to_owned(), is_called)));
    }

    #[test]
    fn a_name_with_unicode_escapes_cannot_be_read() {
        assert_eq!(names(r#"select U&"n\006Fw"()"#), None);
    }
}
