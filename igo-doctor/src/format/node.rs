//! The tree that YAML, JSON and JavaScript are all parsed into. Each value records its position in
//! the source.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    model::{Field, Form, Gap, Value},
    source::Place,
};

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub(crate) data: Data,
    pub(crate) place: Place,
    pub(crate) form: Form,
    /// A YAML tag without its `!`, such as Compose's `override`.
    pub(crate) tag: Option<Rc<str>>,
}

#[derive(Debug, Clone)]
pub(crate) enum Data {
    Null,
    Text(Rc<str>),
    List(Rc<[Node]>),
    /// If a key is repeated, the last entry wins. A key of `None` is unknown, and may be any key.
    Map(Rc<[(Option<String>, Node)]>),
    /// A value that cannot be determined without running a program. The text says why.
    Unknown(Rc<str>),
}

impl Node {
    pub(crate) fn new(data: Data, place: Place) -> Self {
        Self { data, place, form: Form::Literal, tag: None }
    }

    pub(crate) fn with(&self, data: Data) -> Self {
        Self { data, ..self.clone() }
    }

    /// Lowers the node's form to `form`, in the order `Literal`, `Shared`, `Derived`, and never
    /// raises it. The nodes that are reached through this one inherit the limit.
    pub(crate) fn at_most(mut self, form: Form) -> Self {
        if self.form == Form::Literal || form == Form::Derived {
            self.form = form;
        }
        self
    }

    /// Follows a dotted path of keys. Whatever lies below an unknown node is unknown.
    pub(crate) fn get(&self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self.clone(), |node, key| node.child(key))
    }

    pub(crate) fn child(&self, key: &str) -> Option<Self> {
        match &self.data {
            Data::Map(entries) => {
                let entry =
                    entries.iter().rfind(|(own, _)| own.as_ref().is_none_or(|own| own == key));
                entry.map(|(_, value)| value.clone().at_most(self.form))
            }
            Data::Unknown(_) => Some(self.clone()),
            _ => None,
        }
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.get(path).is_some_and(|node| !matches!(node.data, Data::Null))
    }

    pub(crate) fn items(&self) -> Vec<Self> {
        match &self.data {
            Data::List(items) => items.iter().map(|item| item.clone().at_most(self.form)).collect(),
            Data::Unknown(_) => vec![self.clone()],
            _ => Vec::new(),
        }
    }

    /// Returns the items of the list at `path`. A text or a map counts as a list with one item.
    pub(crate) fn list(&self, path: &str) -> Vec<Self> {
        match self.get(path) {
            Some(node @ Self { data: Data::Text(_) | Data::Map(_), .. }) => vec![node],
            node => node.iter().flat_map(Self::items).collect(),
        }
    }

    pub(crate) fn entries(&self) -> Vec<(Option<String>, Self)> {
        match &self.data {
            Data::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.clone(), value.clone().at_most(self.form)))
                .collect(),
            Data::Unknown(_) => vec![(None, self.clone())],
            _ => Vec::new(),
        }
    }

    /// The entries at `path` whose keys are known, each key once.
    pub(crate) fn named(&self, path: &str) -> Vec<(String, Self)> {
        let entries = self.get(path).map(|node| node.entries()).unwrap_or_default();
        let named: BTreeMap<_, _> =
            entries.into_iter().filter_map(|(key, value)| Some((key?, value))).collect();
        named.into_iter().collect()
    }

    /// Every node below this one, with the key that it is under. An item has the key of its list.
    pub(crate) fn descendants(&self) -> Vec<(String, Self)> {
        let mut found = Vec::new();
        let mut pending = vec![(String::new(), self.clone())];
        while let Some((key, node)) = pending.pop() {
            let children: Vec<_> = match node.data {
                Data::List(_) => node.items().into_iter().map(|item| (key.clone(), item)).collect(),
                Data::Map(_) => {
                    let entries = node.entries().into_iter();
                    entries.map(|(key, value)| (key.unwrap_or_default(), value)).collect()
                }
                _ => continue,
            };
            found.extend(children.iter().cloned());
            pending.extend(children);
        }
        found
    }

    /// The text of a value that is one word. If a variable makes it unknown, this is the word as
    /// it is written, such as `${REGISTRY}/shop:${TAG}`.
    pub(crate) fn word(&self) -> &str {
        match &self.data {
            Data::Text(text) => text,
            Data::Unknown(_) => {
                let written = self.place.text().split_whitespace().next();
                written.unwrap_or_default().trim_matches(['"', '\''])
            }
            _ => "",
        }
    }

    pub(crate) fn scalar(&self) -> Value<String> {
        match &self.data {
            Data::Null => Value::Absent,
            Data::Text(text) => Value::at(text.to_string(), &self.place, self.form),
            Data::Unknown(reason) => Value::unknown(&self.place, &**reason),
            _ => Value::unknown(&self.place, "this is not a plain value"),
        }
    }

    pub(crate) fn value(&self, path: &str) -> Value<String> {
        self.get(path).map_or(Value::Absent, |node| node.scalar())
    }

    /// Returns the text at `path`, or an empty string if it is absent or unknown.
    pub(crate) fn text(&self, path: &str) -> String {
        self.value(path).known().cloned().unwrap_or_default()
    }

    pub(crate) fn field<T>(
        &self,
        key: &'static str,
        read: impl FnOnce(Value<String>) -> Value<T>,
    ) -> Field<T> {
        Field { key, value: read(self.value(key)), gap: self.gap(key) }
    }

    /// Returns where and how to insert `key` before this map's first key, in the map's own style.
    fn gap(&self, key: &str) -> Option<Gap> {
        if !matches!(self.data, Data::Map(_))
            || self.form != Form::Literal
            || self.child(key).is_some()
        {
            return None;
        }
        let text = &self.place.source.text;
        let start = self.place.range.start;
        let is_braced = text[start..].starts_with('{');
        let first = text.len() - text[start + usize::from(is_braced)..].trim_start().len();
        let lead = text[..first].rsplit('\n').next()?;
        let quote = if is_braced && text[first..].starts_with('"') { "\"" } else { "" };
        let after = if !is_braced {
            format!("\n{}", " ".repeat(lead.chars().count()))
        } else if lead.trim().is_empty() {
            format!(",\n{lead}")
        } else {
            ", ".to_owned()
        };
        Some(Gap {
            place: self.place.source.at(first..first),
            before: format!("{quote}{key}{quote}: "),
            after,
        })
    }
}
