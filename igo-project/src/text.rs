//! The text of a user's files: reading it, saving it and showing it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

const MAX_BYTES: u64 = 1 << 20;
const BOM: &str = "\u{feff}";

/// A text file that can be edited without a change to its byte order mark, its line endings or its
/// permissions.
#[derive(Debug)]
pub struct TextFile {
    path: PathBuf,
    /// The content, without a byte order mark and with LF line endings.
    pub text: String,
    has_bom: bool,
    has_crlf: bool,
}

impl TextFile {
    /// Reads a file of up to 1 MiB.
    pub fn read(path: &Path) -> Result<Self> {
        let saved = File::open(path).map_err(Into::into).and_then(read_saved);
        let saved = saved.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            text: clean(&saved),
            has_bom: saved.starts_with(BOM),
            has_crlf: saved.contains("\r\n"),
        })
    }

    /// Reads text from a stream such as standard input, which cannot be saved back.
    pub fn text_of(input: impl Read) -> Result<String> {
        Ok(clean(&read_saved(input)?))
    }

    /// Replaces the file atomically, so that a full disk cannot leave it half written.
    pub fn save(&self) -> Result<()> {
        self.replace().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn replace(&self) -> Result<()> {
        let bom = if self.has_bom { BOM } else { "" };
        let text = if self.has_crlf { self.text.replace('\n', "\r\n") } else { self.text.clone() };
        let path = fs::canonicalize(&self.path)?;
        let mut draft = NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
        write!(draft, "{bom}{text}")?;
        draft.as_file().set_permissions(path.metadata()?.permissions())?;
        draft.persist(path)?;
        Ok(())
    }
}

/// Escapes the control characters in untrusted text, so that it cannot control the terminal.
pub fn plain(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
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
