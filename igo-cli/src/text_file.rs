//! A user's text file, changed without disturbing how it was saved.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

const MAX_BYTES: u64 = 1 << 20;
const BOM: &str = "\u{feff}";

pub(crate) struct TextFile {
    path: PathBuf,
    /// Without a byte order mark, and with LF line ends.
    pub(crate) text: String,
    bom: bool,
    crlf: bool,
}

impl TextFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || {
            let file = File::open(path)?;
            ensure!(file.metadata()?.len() <= MAX_BYTES, "it is larger than 1 MiB");
            Ok(io::read_to_string(file.take(MAX_BYTES))?)
        };
        let saved = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            text: saved.trim_start_matches(BOM).replace("\r\n", "\n"),
            bom: saved.starts_with(BOM),
            crlf: saved.contains("\r\n"),
        })
    }

    /// Replaces the file in one step, so that a full disk cannot leave half of it.
    pub(crate) fn save(&self) -> Result<()> {
        let text = if self.crlf { self.text.replace('\n', "\r\n") } else { self.text.clone() };
        let write = || -> Result<()> {
            let path = fs::canonicalize(&self.path)?;
            let mut draft = NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
            write!(draft, "{}{text}", if self.bom { BOM } else { "" })?;
            draft.as_file().set_permissions(path.metadata()?.permissions())?;
            draft.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
