//! Changes to the project that the tests share.

use std::{fs, path::PathBuf};

/// Puts the project's files back, however the test ends.
#[derive(Default)]
pub(crate) struct Edits {
    /// Each file that was written, with what it held before if it existed.
    undo: Vec<(PathBuf, Option<Vec<u8>>)>,
}

impl Edits {
    pub(crate) fn write(&mut self, file: PathBuf, text: &str) {
        let before = fs::read(&file).ok();
        fs::write(&file, text).unwrap();
        self.undo.push((file, before));
    }
}

impl Drop for Edits {
    fn drop(&mut self) {
        for (file, before) in self.undo.drain(..).rev() {
            match before {
                Some(text) => fs::write(file, text).unwrap(),
                None => fs::remove_file(file).unwrap(),
            }
        }
    }
}
