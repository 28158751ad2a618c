//! The files that were read, and places in them.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt, io,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;
pub(crate) use igo_project::normalize;
use igo_project::{TextFile, plain};

/// The path that stands for standard input.
pub(crate) const STANDARD_INPUT: &str = "-";

#[derive(Debug)]
pub(crate) struct Source {
    /// The path, relative to the project's root if the file is inside it. Standard input is `-`.
    pub(crate) name: PathBuf,
    pub(crate) text: String,
}

/// A range of a source's bytes.
#[derive(Debug, Clone)]
pub(crate) struct Place {
    pub(crate) source: Rc<Source>,
    pub(crate) range: Range<usize>,
}

/// Reads each file once, and remembers which were read.
pub(crate) struct Sources {
    pub(crate) root: PathBuf,
    read: RefCell<BTreeMap<PathBuf, Rc<Source>>>,
}

impl Sources {
    pub(crate) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), read: RefCell::default() }
    }

    pub(crate) fn open(&self, name: &Path) -> Result<Rc<Source>> {
        let name = self.name_of(name);
        if let Some(source) = self.read.borrow().get(&name) {
            return Ok(source.clone());
        }
        let text = TextFile::read(&self.root.join(&name))?.text;
        Ok(self.keep(Source { name, text }))
    }

    pub(crate) fn standard_input(&self) -> Result<Rc<Source>> {
        let text = TextFile::text_of(io::stdin())?;
        Ok(self.keep(Source { name: STANDARD_INPUT.into(), text }))
    }

    pub(crate) fn keep(&self, source: Source) -> Rc<Source> {
        let source = Rc::new(source);
        self.read.borrow_mut().insert(source.name.clone(), source.clone());
        source
    }

    pub(crate) fn name_of(&self, path: &Path) -> PathBuf {
        let path = normalize(&self.root.join(path));
        path.strip_prefix(&self.root).map_or(path.clone(), Path::to_owned)
    }

    pub(crate) fn has_read(&self, name: &Path) -> bool {
        self.read.borrow().contains_key(name)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.read.borrow().keys().map(|name| name.to_string_lossy().into_owned()).collect()
    }
}

impl Source {
    pub(crate) fn at(self: &Rc<Self>, range: Range<usize>) -> Place {
        Place { source: self.clone(), range }
    }

    pub(crate) fn top(self: &Rc<Self>) -> Place {
        self.at(0..0)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.name.parent().unwrap_or(Path::new(""))
    }

    pub(crate) fn file_name(&self) -> &str {
        file_name(&self.name)
    }

    pub(crate) fn is_file(&self) -> bool {
        self.name != Path::new(STANDARD_INPUT)
    }
}

impl Place {
    /// Returns a placeholder position for a file whose text is not available.
    pub(crate) fn of_file(name: &Path) -> Self {
        Rc::new(Source { name: name.to_owned(), text: String::new() }).top()
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    pub(crate) fn line(&self) -> usize {
        1 + self.source.text[..self.range.start].matches('\n').count()
    }

    /// Returns a part of this place. `range` is relative to this place's start.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        self.source.at(self.range.start + range.start..self.range.start + range.end)
    }

    /// Returns a key for comparing and sorting places.
    pub(crate) fn key(&self) -> (&Path, usize) {
        (&self.source.name, self.range.start)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", plain(&self.source.name.to_string_lossy()), self.line())
    }
}

pub(crate) fn file_name(path: &(impl AsRef<Path> + ?Sized)) -> &str {
    path.as_ref().file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Resolves `path` against `folder`. Returns `None` if `path` is relative and `folder` is unknown.
pub(crate) fn within(folder: Option<&Path>, path: &str) -> Option<PathBuf> {
    let folder = if path.starts_with('/') { Path::new("/") } else { folder? };
    Some(normalize(&folder.join(path)))
}
