//! Splits a file into its statements.

use igo_core::{Result, anyhow::bail};

use super::lexer::{Comment, Lexer, begins_word};

#[derive(Debug)]
pub(crate) struct Split<'a> {
    pub(crate) statements: Vec<Statement<'a>>,
    pub(crate) comments: Vec<Comment<'a>>,
}

#[derive(Debug, Default)]
pub(crate) struct Statement<'a> {
    pub(crate) text: &'a str,
    /// The line on which it begins, counting from 1.
    pub(crate) line: usize,
    /// Its words outside of quotes and parentheses.
    words: Vec<&'a str>,
    /// The words in the parentheses after its first word, as in `reindex (concurrently)`.
    options: Vec<&'a str>,
    /// The rows that follow a `COPY … FROM stdin`.
    pub(crate) data: Option<&'a str>,
}

impl<'a> Statement<'a> {
    /// One of its words outside of quotes and parentheses, counting from 0.
    pub(crate) fn word(&self, index: usize) -> Option<&'a str> {
        self.words.get(index).copied()
    }

    pub(crate) fn begins_with_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.begins_with(phrase))
    }

    /// Whether the statement begins with the words of `phrase`, ignoring case.
    pub(crate) fn begins_with(&self, phrase: &str) -> bool {
        self.has_at(0, phrase)
    }

    pub(crate) fn has(&self, phrase: &str) -> bool {
        (0..self.words.len()).any(|index| self.has_at(index, phrase))
    }

    pub(crate) fn has_option(&self, option: &str) -> bool {
        self.options.iter().any(|word| word.eq_ignore_ascii_case(option))
    }

    fn has_at(&self, index: usize, phrase: &str) -> bool {
        let mut words = self.words.iter().skip(index);
        let mut wanted = phrase.split(' ');
        wanted.all(|wanted| words.next().is_some_and(|word| word.eq_ignore_ascii_case(wanted)))
    }

    fn ends_with_word(&self, word: &str) -> bool {
        self.words.last().is_some_and(|last| last.eq_ignore_ascii_case(word))
    }
}

/// Splits `sql`, which begins on `first_line` of its file. Returns an error with the line number for an unterminated quote,
/// comment or `COPY` block, and for any psql command except those that `pg_dump` writes.
pub(crate) fn split(sql: &str, first_line: usize) -> Result<Split<'_>> {
    let mut lexer = Lexer { line: first_line, ..Lexer::new(sql) };
    let mut statements = Vec::new();
    loop {
        lexer.skip_blanks()?;
        if lexer.rest.is_empty() {
            return Ok(Split { statements, comments: lexer.comments });
        }
        if lexer.rest.starts_with('\\') {
            skip_psql_command(&mut lexer)?;
            continue;
        }
        let statement = read_statement(&mut lexer)?;
        if !statement.text.is_empty() {
            statements.push(statement);
        }
    }
}

/// Skips `\restrict` and `\unrestrict`, and refuses other psql commands. `pg_dump` wraps its output
/// in those two, and they affect only psql itself.
fn skip_psql_command(lexer: &mut Lexer<'_>) -> Result {
    let line = lexer.line;
    match lexer.take_line().split_whitespace().next() {
        Some("\\restrict" | "\\unrestrict") => Ok(()),
        _ => bail!("line {line}: this is a command of psql, and not SQL"),
    }
}

fn read_statement<'a>(lexer: &mut Lexer<'a>) -> Result<Statement<'a>> {
    let start = lexer.rest;
    let mut statement = Statement { line: lexer.line, ..Statement::default() };
    // A semicolon does not end the statement inside parentheses or `BEGIN ATOMIC … END`.
    let mut parentheses = 0_usize;
    let mut blocks = 0_usize;
    while let Some(token) = lexer.token()? {
        let is = |word: &str| token.eq_ignore_ascii_case(word);
        match token {
            ";" if parentheses == 0 && blocks == 0 => break,
            "(" => parentheses += 1,
            ")" => parentheses = parentheses.saturating_sub(1),
            _ if parentheses > 0 && statement.words.len() == 1 => statement.options.push(token),
            _ if parentheses > 0 => {}
            _ if is("atomic") && statement.ends_with_word("begin") => blocks += 1,
            _ if is("case") && blocks > 0 => blocks += 1,
            _ if is("end") && blocks > 0 => blocks -= 1,
            _ if token.starts_with(begins_word) => statement.words.push(token),
            _ => {}
        }
        statement.text = &start[..start.len() - lexer.rest.len()];
    }
    if statement.begins_with("copy") && statement.has("from stdin") {
        statement.data = Some(read_copy_data(lexer)?);
    }
    Ok(statement)
}

/// Takes the rows of a `COPY`, up to the terminating `\.` line.
fn read_copy_data<'a>(lexer: &mut Lexer<'a>) -> Result<&'a str> {
    lexer.take_line();
    let data = lexer.take_closed(copy_data_length(lexer.rest), "data for COPY")?;
    lexer.take_line();
    Ok(data)
}

fn copy_data_length(text: &str) -> Option<usize> {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        if line.trim_end_matches('\n') == "\\." {
            return Some(length);
        }
        length += line.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(sql: &str) -> Result<Vec<Statement<'_>>> {
        Ok(super::split(sql, 1)?.statements)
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
            let found: Vec<_> =
                split(&sql).unwrap().iter().map(|statement| statement.text).collect();
            assert_eq!(found, chosen);
            // Input that is truncated at any point must not cause a panic.
            let _ = split(&sql[..sql.floor_char_boundary(random.usize(..sql.len()))]);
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
