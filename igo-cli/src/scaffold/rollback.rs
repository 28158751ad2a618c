//! Taking back a command's changes to several files, when one of its steps fails.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::say;

/// Dropping this puts back every path that it has noted.
#[derive(Default)]
pub(crate) struct Rollback {
    noted: Vec<(PathBuf, Before)>,
}

enum Before {
    Absent,
    EmptyFolder,
    File(Vec<u8>),
}

impl Rollback {
    /// Notes what `path` is now. A folder that has entries is left out.
    pub(crate) fn note(&mut self, path: &Path) -> io::Result<()> {
        let before = if path.is_file() {
            Before::File(fs::read(path)?)
        } else if path.symlink_metadata().is_err() {
            Before::Absent
        } else if path.read_dir()?.next().is_none() {
            Before::EmptyFolder
        } else {
            return Ok(());
        };
        self.noted.push((path.to_owned(), before));
        Ok(())
    }

    pub(crate) fn keep_changes(mut self) {
        self.noted.clear();
    }
}

impl Drop for Rollback {
    fn drop(&mut self) {
        for (path, before) in self.noted.drain(..).rev() {
            if let Err(error) = restore(&path, before) {
                say::warning(format_args!("cannot restore {}: {error}", path.display()));
            }
        }
    }
}

fn restore(path: &Path, before: Before) -> io::Result<()> {
    match before {
        Before::File(content) => fs::write(path, content),
        Before::EmptyFolder => fs::remove_dir_all(path).and_then(|()| fs::create_dir(path)),
        Before::Absent if path.is_dir() => fs::remove_dir_all(path),
        Before::Absent if path.exists() => fs::remove_file(path),
        Before::Absent => Ok(()),
    }
}
