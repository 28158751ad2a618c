//! Questions about a project's Rust source.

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
    use super::has_string;

    #[test]
    fn a_string_counts_in_code_but_not_in_a_comment() {
        assert!(has_string(r#"fn f() { route("/up", up); }"#, "/up"));
        assert!(has_string(r#"fn f() { routes!("/up" => up); }"#, "/up"));
        assert!(has_string(r#"#[get("/up")] fn up() {}"#, "/up"));
        assert!(has_string(r#"fn unfinished() { route("/up""#, "/up"));
        assert!(!has_string(r#"fn f() { /* route("/up", up); */ }"#, "/up"));
    }
}
