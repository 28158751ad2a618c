//! YAML nodes that know their place in the file.

use std::{fmt::Display, ops::Range};

use anyhow::{Context, Result};
use saphyr::{LoadableYamlNode, MarkedYamlOwned, ScalarOwned, YamlDataOwned};

use super::exam::{Fix, insert, replace};

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    yaml: &'a MarkedYamlOwned,
    text: &'a str,
}

pub(super) fn parse(text: &str) -> Result<Vec<MarkedYamlOwned>> {
    MarkedYamlOwned::load_from_str(text).context("it is not valid YAML")
}

impl<'a> Node<'a> {
    pub(super) fn new(yaml: &'a MarkedYamlOwned, text: &'a str) -> Self {
        Self { yaml, text }
    }

    /// Follows a dotted path of keys, through `<<` merges too.
    pub(super) fn get(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, |node, key| {
            let own = |key| Some(Self { yaml: node.yaml.data.as_mapping_get(key)?, ..node });
            let merged = own("<<").into_iter().flat_map(|it| it.items().chain([it]));
            own(key).or_else(|| merged.filter_map(|other| other.get(key)).next())
        })
    }

    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        self.yaml.data.as_sequence().into_iter().flatten().map(move |yaml| Self { yaml, ..self })
    }

    /// The items of the list at `path`, if there is one.
    pub(super) fn list(self, path: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(path).into_iter().flat_map(Self::items)
    }

    pub(super) fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let entries = self.yaml.data.as_mapping().into_iter().flatten();
        entries.map(move |(key, yaml)| (Self { yaml: key, ..self }, Self { yaml, ..self }))
    }

    pub(super) fn scalar(self) -> Option<String> {
        match &self.yaml.data {
            YamlDataOwned::Value(ScalarOwned::String(text)) => Some(text.clone()),
            YamlDataOwned::Value(ScalarOwned::Integer(number)) => Some(number.to_string()),
            YamlDataOwned::Value(ScalarOwned::Boolean(truth)) => Some(truth.to_string()),
            _ => None,
        }
    }

    pub(super) fn text(self, path: &str) -> Option<String> {
        self.get(path)?.scalar()
    }

    pub(super) fn number(self, path: &str) -> Option<u32> {
        self.text(path)?.parse().ok()
    }

    pub(super) fn at(self) -> usize {
        self.range().start
    }

    /// The place of `key`'s value, or of this mapping if it has none.
    pub(super) fn place_of(self, key: &str) -> usize {
        self.get(key).unwrap_or(self).at()
    }

    /// The parser counts characters, and a quoted scalar's span runs on over a comment.
    pub(super) fn range(self) -> Range<usize> {
        let byte =
            |chars| self.text.char_indices().nth(chars).map_or(self.text.len(), |(at, _)| at);
        let (start, end) = (byte(self.yaml.span.start.index()), byte(self.yaml.span.end.index()));
        let quote = self.text[start..].chars().next().filter(|c| matches!(c, '"' | '\''));
        let closing = quote.and_then(|quote| self.text[start + 1..].find(quote));
        start..closing.map_or(end, |length| start + length + 2)
    }

    /// Gives `key` of this mapping a value, in the mapping's own style.
    pub(super) fn set(self, key: &str, value: impl Display) -> Fix {
        if let Some(old) = self.get(key) {
            return old.scalar().and_then(|_| replace(old.range(), value));
        }
        let first = self.entries().next()?.0.at();
        if self.text[..first].trim_end().ends_with('{') {
            return insert(first, format_args!("{key}: {value}, "));
        }
        let column = self.text[..first].rsplit('\n').next()?.chars().count();
        insert(first, format_args!("{key}: {value}\n{:column$}", ""))
    }
}
