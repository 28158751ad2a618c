//! Files of `NAME=value` lines: environment files and systemd units.

use std::rc::Rc;

use crate::source::{Place, Source};

pub(crate) struct Assignment {
    /// The header of the section that it is in, such as `[Service]`, if there is one.
    pub(crate) section: Option<Place>,
    pub(crate) name: String,
    /// The value, with its continuation lines joined.
    pub(crate) value: String,
    pub(crate) place: Place,
}

impl Assignment {
    /// Returns the value as an environment file defines it, without quotes or a trailing comment.
    pub(crate) fn unquoted(&self) -> &str {
        let quote = self.value.chars().next().filter(|first| matches!(first, '"' | '\''));
        let quoted = quote.and_then(|quote| Some(self.value[1..].split_once(quote)?.0));
        quoted.unwrap_or_else(|| self.value.split(" #").next().unwrap_or_default().trim_end())
    }
}

pub(crate) fn assignments(source: &Rc<Source>) -> Vec<Assignment> {
    let (mut found, mut section) = (Vec::new(), None);
    let (mut start, mut end, mut joined) = (0, 0, String::new());
    for line in source.text.split_inclusive('\n') {
        end += line.len();
        let is_comment = line.trim_start().starts_with(['#', ';']);
        let continued = line.trim_end().strip_suffix('\\');
        if !is_comment {
            joined += continued.unwrap_or(line);
            joined.push(' ');
        }
        let goes_on = if is_comment { !joined.is_empty() } else { continued.is_some() };
        if goes_on && end < source.text.len() {
            continue;
        }
        let whole = source.at(start..start + source.text[start..end].trim_end().len());
        if joined.trim_start().starts_with('[') {
            section = Some(whole);
        } else if let (Some((name, value)), Some((_, written))) =
            (joined.split_once('='), whole.text().split_once('='))
        {
            let length = whole.text().len();
            found.push(Assignment {
                section: section.clone(),
                name: name.trim().trim_start_matches("export ").into(),
                value: value.trim().into(),
                place: whole.part(length - written.trim_start().len()..length),
            });
        }
        (start, joined) = (end, String::new());
    }
    found
}
