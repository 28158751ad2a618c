//! What the app's own source shows that it may do.

use std::{fs, path::PathBuf};

use igo_project::rust;

use super::Judge;

impl Judge<'_> {
    /// Whether the source has a string literal with this value, such as the path of a route.
    pub(super) fn code_has_string(&self, value: &str) -> bool {
        self.code().any(|source| rust::has_string(&source, value))
    }

    /// Whether the source has one of `words`, outside its comments.
    pub(super) fn code_has_word(&self, words: &[&str]) -> bool {
        self.code().any(|source| words.iter().any(|word| rust::has_word(&source, word)))
    }

    fn code(&self) -> impl Iterator<Item = String> {
        let is_code =
            |file: &&PathBuf| file.extension() == Some("rs".as_ref()) && !file.starts_with("tests");
        let files = self.files.iter().filter(is_code);
        files.filter_map(|file| fs::read_to_string(self.project.root.join(file)).ok())
    }
}
