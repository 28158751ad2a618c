//! YAML and JSON, with anchors and merge keys resolved.

use std::{collections::HashMap, rc::Rc};

use anyhow::{Context, Result, anyhow, ensure};
use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use super::{Data, MAX_DEPTH, Node};
use crate::{
    model::Form,
    source::{Place, Source},
};

/// Limits the number of nodes, because aliases can make a small file expand to a huge tree.
const MAX_NODES: usize = 1_000_000;

/// Parses every document. `scalar` converts each scalar's text to data, and may return
/// `Data::Unknown` for text that a template fills in.
pub(crate) fn parse(source: &Rc<Source>, scalar: &dyn Fn(&str) -> Data) -> Result<Vec<Node>> {
    let mut events = Vec::new();
    for event in Parser::new_from_str(&source.text) {
        // The parser's message is safe to print, because it never quotes the file.
        let invalid = |it: saphyr_parser::ScanError| {
            anyhow!("it is not valid YAML: line {}: {}", it.marker().line(), it.info())
        };
        events.push(event.map_err(invalid)?);
    }
    let starts = source.text.char_indices().map(|(at, _)| at).chain([source.text.len()]).collect();
    let events = events.into_iter();
    let mut reader = Reader { source, starts, events, scalar, anchors: HashMap::new(), nodes: 0 };
    let mut documents = Vec::new();
    while reader.events.len() > 0 {
        documents.extend(reader.node(0)?.map(|(node, _)| node));
    }
    Ok(documents)
}

/// Converts a scalar's text to data without changing it.
pub(crate) fn verbatim(text: &str) -> Data {
    Data::Text(text.into())
}

struct Reader<'a> {
    source: &'a Rc<Source>,
    /// The byte offset of each character, because the parser reports positions in characters.
    starts: Vec<usize>,
    events: std::vec::IntoIter<(Event<'a>, Span)>,
    scalar: &'a dyn Fn(&str) -> Data,
    /// Each anchor's node, with its size and its height.
    anchors: HashMap<usize, (Node, usize, usize)>,
    nodes: usize,
}

impl Reader<'_> {
    /// Returns the next node and its height, or `None` if the next event is not a node, such as the
    /// end of a list.
    fn node(&mut self, depth: usize) -> Result<Option<(Node, usize)>> {
        let (event, span) = self.events.next().context("it ends too early")?;
        let (mut place, before) = (self.place(span), self.nodes);
        self.nodes += 1;
        ensure!(depth < MAX_DEPTH && self.nodes < MAX_NODES, "it is too deep or too large");
        let (mut form, mut height) = (Form::Literal, 0);
        let (data, anchor, tag) = match event {
            Event::Alias(id) => {
                let (node, size, height) =
                    self.anchors.get(&id).context("an alias is inside its anchor")?;
                self.nodes += size;
                ensure!(depth + height < MAX_DEPTH, "it is too deep or too large");
                return Ok(Some((node.clone(), *height)));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, tag)
                if matches!(&*text, "" | "~" | "null") =>
            {
                (Data::Null, anchor, tag)
            }
            Event::Scalar(text, style, anchor, tag) => {
                // The parser's span for a quoted scalar includes a comment that follows it.
                let quotes = if style == ScalarStyle::Plain { 0 } else { 1 };
                let rest = self.source.text.get(place.range.start + quotes..).unwrap_or_default();
                let data = (self.scalar)(&text);
                let is_as_written = matches!(&data, Data::Text(read) if rest.starts_with(&**read) && **read == *text);
                match is_as_written && !matches!(style, ScalarStyle::Literal | ScalarStyle::Folded)
                {
                    true => place = place.part(quotes..quotes + text.len()),
                    false => form = Form::Derived,
                }
                (data, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                (Data::List(self.children(depth, &mut height)?.into()), anchor, tag)
            }
            Event::MappingStart(anchor, tag) => {
                let children = self.children(depth, &mut height)?;
                if let (Some(first), false) = (children.first(), place.text().starts_with('{')) {
                    let start = first.place.range.start;
                    let quoted = self.source.text[..start].ends_with(['"', '\'']);
                    place = self.source.at(start - usize::from(quoted)..start);
                    form = if first.form == Form::Literal { form } else { Form::Shared };
                }
                (mapping(&children), anchor, tag)
            }
            _ => return Ok(None),
        };
        let mut node = Node { data, place, form, tag: tag.map(|tag| tag.suffix.as_str().into()) };
        if anchor != 0 {
            node = node.at_most(Form::Shared);
            self.anchors.insert(anchor, (node.clone(), self.nodes - before, height));
        }
        Ok(Some((node, height)))
    }

    fn children(&mut self, depth: usize, height: &mut usize) -> Result<Vec<Node>> {
        let mut children = Vec::new();
        while let Some((child, below)) = self.node(depth + 1)? {
            *height = (below + 1).max(*height);
            children.push(child);
        }
        Ok(children)
    }

    fn place(&self, span: Span) -> Place {
        let byte = |index: usize| self.starts[index.min(self.starts.len() - 1)];
        let start = byte(span.start.index());
        self.source.at(start..byte(span.end.index()).max(start))
    }
}

/// Builds a map. Its own keys override merged ones, and an earlier merge overrides a later one.
fn mapping(children: &[Node]) -> Data {
    let (mut merged, mut own) = (Vec::new(), Vec::new());
    for [key, value] in children.as_chunks().0 {
        match (&key.data, &value.data) {
            (Data::Text(key), Data::List(_)) if &**key == "<<" => {
                merged.extend(value.items().iter().rev().flat_map(Node::entries));
            }
            (Data::Text(key), _) if &**key == "<<" => merged.extend(value.entries()),
            (Data::Text(key), _) => own.push((Some(key.to_string()), value.clone())),
            _ => return Data::Unknown("a template fills this in".into()),
        }
    }
    Data::Map(merged.into_iter().chain(own).collect())
}
