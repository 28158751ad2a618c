//! YAML and JSON, with anchors and merge keys resolved.

use std::{collections::HashMap, rc::Rc};

use anyhow::{Context, Result, anyhow, ensure};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Span};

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
        let invalid = |error: ScanError| {
            anyhow!("it is not valid YAML: line {}: {}", error.marker().line(), error.info())
        };
        events.push(event.map_err(invalid)?);
    }
    let starts = source.text.char_indices().map(|(at, _)| at).chain([source.text.len()]).collect();
    let events = events.into_iter();
    let mut reader = Reader { source, starts, events, scalar, anchors: HashMap::new(), nodes: 0 };
    let mut documents = Vec::new();
    while reader.events.len() > 0 {
        documents.extend(reader.node(0)?.map(|tree| tree.node));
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
    anchors: HashMap<usize, Anchor>,
    nodes: usize,
}

#[derive(Clone)]
struct Tree {
    node: Node,
    /// How many levels there are below the node.
    height: usize,
}

struct Anchor {
    tree: Tree,
    /// How many nodes an alias of it stands for.
    size: usize,
}

impl Reader<'_> {
    /// Returns the next node, or `None` if the next event is not a node, such as the end of a list.
    fn node(&mut self, depth: usize) -> Result<Option<Tree>> {
        let (event, span) = self.events.next().context("it ends too early")?;
        let place = self.place(span);
        let nodes_before = self.nodes;
        self.nodes += 1;
        ensure!(depth < MAX_DEPTH && self.nodes < MAX_NODES, "it is too deep or too large");
        let (mut tree, anchor, tag) = match event {
            Event::Alias(id) => return self.alias(id, depth).map(Some),
            Event::Scalar(text, style, anchor, tag) => {
                (Tree { node: self.leaf(&text, style, place), height: 0 }, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (self.list(place, depth)?, anchor, tag),
            Event::MappingStart(anchor, tag) => (self.map(place, depth)?, anchor, tag),
            _ => return Ok(None),
        };
        tree.node.tag = tag.map(|tag| tag.suffix.as_str().into());
        if anchor != 0 {
            tree.node = tree.node.at_most(Form::Shared);
            self.anchors
                .insert(anchor, Anchor { tree: tree.clone(), size: self.nodes - nodes_before });
        }
        Ok(Some(tree))
    }

    fn alias(&mut self, id: usize, depth: usize) -> Result<Tree> {
        let anchor = self.anchors.get(&id).context("an alias is inside its anchor")?;
        self.nodes += anchor.size;
        ensure!(depth + anchor.tree.height < MAX_DEPTH, "it is too deep or too large");
        Ok(anchor.tree.clone())
    }

    fn leaf(&self, text: &str, style: ScalarStyle, place: Place) -> Node {
        if style == ScalarStyle::Plain && matches!(text, "" | "~" | "null") {
            return Node::new(Data::Null, place);
        }
        // The parser's span for a quoted scalar includes a comment that follows it.
        let quotes = if style == ScalarStyle::Plain { 0 } else { 1 };
        let rest = self.source.text.get(place.range.start + quotes..).unwrap_or_default();
        let data = (self.scalar)(text);
        let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
        let is_unchanged = matches!(&data, Data::Text(read) if **read == *text);
        if is_unchanged && !is_block && rest.starts_with(text) {
            Node::new(data, place.part(quotes..quotes + text.len()))
        } else {
            Node::new(data, place).at_most(Form::Derived)
        }
    }

    fn list(&mut self, place: Place, depth: usize) -> Result<Tree> {
        let (items, height) = self.children(depth)?;
        Ok(Tree { node: Node::new(Data::List(items.into()), place), height })
    }

    fn map(&mut self, place: Place, depth: usize) -> Result<Tree> {
        let (children, height) = self.children(depth)?;
        let mut node = Node::new(mapping(&children), place);
        // A map without braces begins at its first key.
        if let Some(first) = children.first()
            && !node.place.text().starts_with('{')
        {
            let start = first.place.range.start;
            let quoted = self.source.text[..start].ends_with(['"', '\'']);
            node.place = self.source.at(start - usize::from(quoted)..start);
            if first.form != Form::Literal {
                node.form = Form::Shared;
            }
        }
        Ok(Tree { node, height })
    }

    /// Reads the nodes up to the end of a list or a map, and returns them with its height.
    fn children(&mut self, depth: usize) -> Result<(Vec<Node>, usize)> {
        let mut children = Vec::new();
        let mut height = 0;
        while let Some(child) = self.node(depth + 1)? {
            height = height.max(child.height + 1);
            children.push(child.node);
        }
        Ok((children, height))
    }

    fn place(&self, span: Span) -> Place {
        let byte = |index: usize| self.starts[index.min(self.starts.len() - 1)];
        let start = byte(span.start.index());
        self.source.at(start..byte(span.end.index()).max(start))
    }
}

/// Builds a map. Its own keys override merged ones, and an earlier merge overrides a later one.
fn mapping(children: &[Node]) -> Data {
    let mut merged = Vec::new();
    let mut own = Vec::new();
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
