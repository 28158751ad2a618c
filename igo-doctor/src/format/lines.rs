//! Files of `NAME=value` lines: environment files and systemd units.

use std::{mem, rc::Rc};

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
        if let Some(quote @ ('"' | '\'')) = self.value.chars().next()
            && let Some((quoted, _)) = self.value[1..].split_once(quote)
        {
            return quoted;
        }
        self.value.split(" #").next().unwrap_or_default().trim_end()
    }
}

/// A line together with its continuation lines.
struct Line {
    /// The text, without the backslashes and the comment lines.
    joined: String,
    place: Place,
}

pub(crate) fn assignments(source: &Rc<Source>) -> Vec<Assignment> {
    let mut found = Vec::new();
    let mut section = None;
    for Line { joined, place } in lines(source) {
        if joined.trim_start().starts_with('[') {
            section = Some(place);
        } else if let Some((name, value)) = joined.split_once('=')
            && let Some((_, written)) = place.text().split_once('=')
        {
            let length = place.text().len();
            found.push(Assignment {
                section: section.clone(),
                name: name.trim().trim_start_matches("export ").into(),
                value: value.trim().into(),
                place: place.part(length - written.trim_start().len()..length),
            });
        }
    }
    found
}

fn lines(source: &Rc<Source>) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut joined = String::new();
    let (mut start, mut end) = (0, 0);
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
        let place = source.at(start..start + source.text[start..end].trim_end().len());
        lines.push(Line { joined: mem::take(&mut joined), place });
        start = end;
    }
    lines
}
