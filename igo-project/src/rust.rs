//! Questions about a project's Rust source.

use proc_macro2::{TokenStream, TokenTree};
use syn::{LitStr, Macro, visit_mut::VisitMut};

/// Whether `source` has a string literal with this value. Where the source cannot be parsed, as in
/// a macro's arguments, the value in quotes is enough.
pub fn has_string(source: &str, value: &str) -> bool {
    let mut search = StringSearch { value, is_found: false };
    match syn::parse_file(source) {
        Ok(mut file) => search.visit_file_mut(&mut file),
        Err(_) => search.visit_unparsed(source),
    }
    search.is_found
}

/// Whether `word` is an identifier or a number in `source`, or a word of one of its strings.
/// Comments do not count, unless the source cannot be split into tokens.
pub fn has_word(source: &str, word: &str) -> bool {
    if !source.contains(word) {
        return false;
    }
    source.parse().map_or(true, |tokens| tokens_have_word(tokens, word))
}

fn tokens_have_word(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        // A doc comment arrives as the attribute `[doc = "…"]`.
        TokenTree::Group(group) if is_doc(group.stream()) => false,
        TokenTree::Group(group) => tokens_have_word(group.stream(), word),
        token => {
            let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
            token.to_string().split(is_separator).any(|part| part == word)
        }
    })
}

fn is_doc(attribute: TokenStream) -> bool {
    matches!(attribute.into_iter().next(), Some(TokenTree::Ident(name)) if name == "doc")
}

struct StringSearch<'a> {
    value: &'a str,
    is_found: bool,
}

impl StringSearch<'_> {
    fn visit_unparsed(&mut self, text: &str) {
        self.is_found |= text.contains(&format!("\"{}\"", self.value));
    }
}

impl VisitMut for StringSearch<'_> {
    fn visit_lit_str_mut(&mut self, literal: &mut LitStr) {
        self.is_found |= literal.value() == self.value;
    }

    fn visit_meta_list_mut(&mut self, attribute: &mut syn::MetaList) {
        self.visit_unparsed(&attribute.tokens.to_string());
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        self.visit_unparsed(&call.tokens.to_string());
    }
}

#[cfg(test)]
mod tests {
    use super::{has_string, has_word};

    #[test]
    fn a_word_counts_in_code_and_in_a_string_but_not_in_a_comment() {
        assert!(has_word("fn f() { bind((host, 4000)); }", "4000"));
        assert!(has_word(r#"const ADDRESS: &str = "[::]:4000";"#, "4000"));
        assert!(!has_word("const LIMIT: u32 = 40000;", "4000"));
        assert!(!has_word("/// Not 4000.\nfn f() { /* 4000 */ }", "4000"));
    }

    #[test]
    fn a_string_counts_in_code_but_not_in_a_comment() {
        assert!(has_string(r#"fn f() { route("/up", up); }"#, "/up"));
        assert!(has_string(r#"fn f() { routes!("/up" => up); }"#, "/up"));
        assert!(has_string(r#"#[get("/up")] fn up() {}"#, "/up"));
        assert!(has_string(r#"fn unfinished() { route("/up""#, "/up"));
        assert!(!has_string(r#"fn f() { /* route("/up", up); */ }"#, "/up"));
    }
}
