//! A SQL lexer that follows psql's rules. It splits a file into statements, and finds the literals
//! in a statement.

use igo_core::{
    Result,
    anyhow::{Context, bail},
};

#[derive(Debug, Default)]
pub(crate) struct Statement<'a> {
    pub(crate) text: &'a str,
    /// The line on which it begins, counting from 1.
    pub(crate) line: usize,
    /// Its words outside of quotes and parentheses.
    words: Vec<&'a str>,
    /// The rows that follow a `COPY … FROM stdin`.
    pub(crate) data: Option<&'a str>,
}

impl Statement<'_> {
    /// Whether the statement begins with the words of `phrase`, ignoring case.
    pub(crate) fn begins_with(&self, phrase: &str) -> bool {
        self.has_at(0, phrase)
    }

    pub(crate) fn has(&self, phrase: &str) -> bool {
        (0..self.words.len()).any(|index| self.has_at(index, phrase))
    }

    fn has_at(&self, index: usize, phrase: &str) -> bool {
        let is_at = |(word, at): (&str, usize)| {
            self.words.get(at).is_some_and(|found| found.eq_ignore_ascii_case(word))
        };
        phrase.split(' ').zip(index..).all(is_at)
    }
}

/// Splits `sql` into statements. Returns an error with the line number for an unterminated quote,
/// comment or `COPY` block, and for any psql command except those that `pg_dump` writes.
pub(crate) fn split(sql: &str) -> Result<Vec<Statement<'_>>> {
    let mut lexer = Lexer { rest: sql, line: 1 };
    let mut statements = Vec::new();
    loop {
        lexer.skip_blanks()?;
        if lexer.rest.is_empty() {
            return Ok(statements);
        } else if lexer.rest.starts_with('\\') {
            lexer.skip_psql_command()?;
        } else {
            statements.extend(Some(lexer.statement()?).filter(|it| !it.text.is_empty()));
        }
    }
}

/// Returns the statement without its comments, and with `?` in place of each string and number,
/// since those may be secrets. It stops at `limit` bytes of output, or at an unterminated quote or
/// comment.
pub(crate) fn without_literals(sql: &str, limit: usize) -> String {
    let (mut lexer, mut shown) = (Lexer { rest: sql, line: 1 }, String::new());
    let (mut before, mut previous, mut in_number) = (sql.len(), "", false);
    while let Ok(Some(token)) = lexer.token()
        && shown.len() < limit
    {
        let is_joined = before == lexer.rest.len() + token.len();
        let is_digit = token.starts_with(|c: char| c.is_ascii_digit());
        let in_parameter = is_digit && is_joined && previous == "$";
        // What follows a digit directly is more of the number: `1.5`, `1e3`, `0xff`.
        let goes_on =
            in_number && is_joined && (is_digit || token.starts_with(begins_word) || token == ".");
        let is_text = token.ends_with('\'') || token.len() > 1 && token.starts_with('$');
        in_number = goes_on || is_digit && !in_parameter;
        if !goes_on {
            shown += if is_joined || shown.is_empty() { "" } else { " " };
            shown += if in_number || is_text { "?" } else { token };
        }
        // If this string continues an `E'…'` on the previous line, the server reads the backslash
        // as an escape. The string may then not end here, so stop before any of it is shown.
        if token.starts_with('\'') && token.ends_with("\\'") {
            break;
        }
        (before, previous) = (lexer.rest.len(), if in_parameter { "$" } else { token });
    }
    shown
}

struct Lexer<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        (self.rest, self.line) = (rest, self.line + taken.matches('\n').count());
        taken
    }

    fn take_line(&mut self) -> &'a str {
        self.take(self.rest.find(['\n', '\r']).map_or(self.rest.len(), |end| end + 1))
    }

    /// Takes `length` bytes. `None` means that the end of `what` was not found, which is an error.
    fn take_closed(&mut self, length: Option<usize>, what: &str) -> Result<&'a str> {
        let line = self.line;
        Ok(self.take(length.with_context(|| format!("line {line}: this {what} never ends"))?))
    }

    fn skip_blanks(&mut self) -> Result {
        loop {
            self.take(self.rest.len() - self.rest.trim_ascii_start().len());
            if self.rest.starts_with("--") {
                self.take_line();
            } else if self.rest.starts_with("/*") {
                self.take_closed(comment_length(self.rest), "comment")?;
            } else {
                return Ok(());
            }
        }
    }

    /// Skips `\restrict` and `\unrestrict`, and refuses other psql commands. `pg_dump` wraps its
    /// output in those two, and they affect only psql itself.
    fn skip_psql_command(&mut self) -> Result {
        let line = self.line;
        match self.take_line().split_whitespace().next() {
            Some("\\restrict" | "\\unrestrict") => Ok(()),
            _ => bail!("line {line}: this is a command of psql, and not SQL"),
        }
    }

    fn statement(&mut self) -> Result<Statement<'a>> {
        let (start, mut statement) =
            (self.rest, Statement { line: self.line, ..Default::default() });
        // A semicolon does not end the statement inside parentheses or `BEGIN ATOMIC … END`.
        let (mut parentheses, mut blocks) = (0_usize, 0_usize);
        while let Some(token) = self.token()? {
            let is = |word: &str| token.eq_ignore_ascii_case(word);
            let follows =
                |word| statement.words.last().is_some_and(|it| it.eq_ignore_ascii_case(word));
            match token {
                ";" if parentheses + blocks == 0 => break,
                "(" => parentheses += 1,
                ")" => parentheses = parentheses.saturating_sub(1),
                _ if parentheses > 0 => {}
                _ if is("atomic") && follows("begin") || is("case") && blocks > 0 => blocks += 1,
                _ if is("end") && blocks > 0 => blocks -= 1,
                _ if token.starts_with(begins_word) => statement.words.push(token),
                _ => {}
            }
            statement.text = &start[..start.len() - self.rest.len()];
        }
        if statement.begins_with("copy") && statement.has("from stdin") {
            statement.data = Some(self.copy_data()?);
        }
        Ok(statement)
    }

    /// The next word, quoted text or single character.
    fn token(&mut self) -> Result<Option<&'a str>> {
        self.skip_blanks()?;
        let rest = self.rest;
        let word_end = |from: usize, with_dollar: bool| {
            let ends = |c: char| !(begins_word(c) || c.is_ascii_digit() || with_dollar && c == '$');
            rest[from..].find(ends).map_or(rest.len(), |end| from + end)
        };
        let length = match rest.as_bytes() {
            [] => return Ok(None),
            [b'e' | b'E', b'\'', ..] => quoted_length(&rest[1..], true).map(|length| length + 1),
            [b'\'' | b'"', ..] => quoted_length(rest, false),
            [b'$', b'0'..=b'9', ..] => Some(1),
            [b'$', ..] if rest[word_end(1, false)..].starts_with('$') => {
                let tag = &rest[..=word_end(1, false)];
                rest[tag.len()..].find(tag).map(|end| end + 2 * tag.len())
            }
            _ if rest.starts_with(begins_word) => Some(word_end(0, true)),
            _ => Some(1),
        };
        self.take_closed(length, "quoted text").map(Some)
    }

    /// Takes the rows of a `COPY`, up to the terminating `\.` line.
    fn copy_data(&mut self) -> Result<&'a str> {
        self.take_line();
        let mut lines = self.rest.split_inclusive('\n').scan(0, |start, line| {
            Some((std::mem::replace(start, *start + line.len()), line.trim_end_matches('\n')))
        });
        let length = lines.find(|(_, line)| *line == "\\.").map(|(start, _)| start);
        let data = self.take_closed(length, "data for COPY")?;
        self.take_line();
        Ok(data)
    }
}

fn begins_word(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || !c.is_ascii()
}

/// Returns the length of the quoted text at the start of `text`, including the quotes. A doubled
/// quote is an escaped quote.
fn quoted_length(text: &str, has_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        match *bytes.get(at)? {
            b'\\' if has_escapes => at += 2,
            byte if byte != bytes[0] => at += 1,
            byte if bytes.get(at + 1) == Some(&byte) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

/// Returns the length of the block comment at the start of `text`. Block comments can nest.
fn comment_length(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0, 0);
    loop {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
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

    const WHOLE: [&str; 9] = [
        r#"select ';', 'it''s;', "a;""b", E'\';', '\', e'''\';'"#,
        "select 1 /* ; /* ; */ ; */ -- ;\n + 2",
        "do $$ begin; commit; end $$",
        "select $a$ $$; $b$ $a$, price$usd$, $1",
        "create rule r as on insert to t do (select 1; select 2)",
        "create function f() begin atomic select case when a then 1 end; select 2; end",
        "select 'größe', größe from date'\\'",
        "begin",
        "end",
    ];

    #[test]
    fn any_sequence_of_statements_is_split_into_the_same_statements() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let chosen: Vec<_> = (0..4).map(|_| random.choice(WHOLE).unwrap()).collect();
            let gaps = [";", " ;;\n", "; -- it's\n", ";\n\\restrict a'b\n", "/* ' */;"];
            let sql = chosen.join(random.choice(gaps).unwrap());
            let found: Vec<_> = split(&sql).unwrap().iter().map(|it| it.text).collect();
            assert_eq!(found, chosen);
            // Input that is truncated at any point must not cause a panic.
            drop(split(&sql[..sql.floor_char_boundary(random.usize(..sql.len()))]));
        }
    }

    #[test]
    fn copy_takes_its_rows_and_lines_are_counted_through_them() {
        let found = split("\nCOPY t (a) FROM stdin;\nit's\n\\N\n\\.\nselect 1").unwrap();
        assert_eq!((found[0].line, found[0].data, found[1].line), (2, Some("it's\n\\N\n"), 6));
    }

    #[test]
    fn what_cannot_run_is_refused_with_its_line() {
        for rest in
            ["select 'a", "/* a", "do $x$ a $y$", "\\connect a", "copy t from stdin; -- \\."]
        {
            let error = split(&format!("select 1;\n{rest}")).unwrap_err();
            assert!(error.to_string().starts_with("line 2:"), "{rest}: {error}");
        }
    }
}
