//! Edits a user's text file, and preserves its byte order mark, line endings and permissions.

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
    /// The content, without a byte order mark and with LF line endings.
    pub(crate) text: String,
    bom: bool,
    crlf: bool,
}

impl TextFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let saved = File::open(path).map_err(Into::into).and_then(read_saved);
        let saved = saved.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            text: clean(&saved),
            bom: saved.starts_with(BOM),
            crlf: saved.contains("\r\n"),
        })
    }

    /// Reads text from a stream such as standard input, which cannot be saved back.
    pub(crate) fn text_of(input: impl Read) -> Result<String> {
        Ok(clean(&read_saved(input)?))
    }

    /// Replaces the file atomically, so that a full disk cannot leave it half written.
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

fn read_saved(input: impl Read) -> Result<String> {
    let mut input = input.take(MAX_BYTES + 1);
    let text = io::read_to_string(&mut input);
    ensure!(input.limit() > 0, "it is larger than 1 MiB");
    Ok(text?)
}

fn clean(saved: &str) -> String {
    saved.trim_start_matches(BOM).replace("\r\n", "\n")
}
