//! What a JavaScript module exports, as far as that can be told without running it.

use std::{collections::HashMap, path::Path, rc::Rc};

use anyhow::{Context, Result, ensure};
use tree_sitter::{Node as Syntax, Parser};

use super::{Data, MAX_DEPTH, Node};
use crate::{
    model::Form,
    source::{Source, normalize},
};

const NEEDS_NODE: &str = "only Node.js can work this out";
/// Limits the size of a value. Constants that are built from each other can make a small file
/// expand to a huge value.
const MAX_SIZE: usize = 10_000;

/// Returns the value that the module exports. `folder` is the value of `__dirname`.
pub(crate) fn exports(source: &Rc<Source>, folder: &Path) -> Result<Node> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_javascript::LANGUAGE.into())?;
    let tree = parser.parse(&source.text, None).context("it cannot be parsed")?;
    ensure!(!tree.root_node().has_error(), "it is not valid JavaScript");

    let mut module = Module { source, folder, constants: HashMap::new() };
    let mut exported = None;
    for statement in children(tree.root_node()) {
        let assignment = statement.named_child(0).filter(|it| it.kind() == "assignment_expression");
        let assigned =
            assignment.and_then(|it| Some((module.text(it.child_by_field_name("left")?), it)));
        match (statement.kind(), assigned) {
            ("lexical_declaration" | "variable_declaration", _) => module.declare(statement),
            ("export_statement", _) => exported = Some(module.field(statement, "value", 0)),
            (_, Some(("module.exports", it))) => exported = Some(module.field(it, "right", 0)),
            ("import_statement" | "function_declaration" | "hash_bang_line", _) => {}
            // Any other statement may change what it mentions.
            _ => {
                let (text, unknown) = (module.text(statement), module.unknown(statement));
                let mentioned =
                    module.constants.iter_mut().filter(|(name, _)| text.contains(**name));
                let mut changed = text.contains("exports");
                for (_, value) in mentioned
                    .filter(|(_, it)| text.contains('=') || !matches!(it.data, Data::Text(_)))
                {
                    changed |= !matches!(
                        std::mem::replace(value, unknown.clone()).data,
                        Data::Unknown(_) | Data::Text(_)
                    );
                }
                exported = if changed { Some(unknown) } else { exported };
            }
        }
    }
    Ok(exported.unwrap_or_else(|| module.unknown(tree.root_node())))
}

struct Module<'a> {
    source: &'a Rc<Source>,
    folder: &'a Path,
    constants: HashMap<&'a str, Node>,
}

impl<'a> Module<'a> {
    fn text(&self, syntax: Syntax<'_>) -> &'a str {
        &self.source.text[syntax.byte_range()]
    }

    fn node(&self, syntax: Syntax<'_>, data: Data) -> Node {
        Node::new(data, self.source.at(syntax.byte_range()))
    }

    fn unknown(&self, syntax: Syntax<'_>) -> Node {
        self.node(syntax, Data::Unknown(NEEDS_NODE.into()))
    }

    fn derived(&self, syntax: Syntax<'_>, text: Option<String>) -> Node {
        let text = text.filter(|text| text.len() < MAX_SIZE);
        text.map_or(self.unknown(syntax), |it| {
            self.node(syntax, Data::Text(it.into())).at_most(Form::Derived)
        })
    }

    fn declare(&mut self, declaration: Syntax<'_>) {
        for declarator in children(declaration) {
            if let Some(name) = declarator.child_by_field_name("name") {
                let value = self.field(declarator, "value", 0).at_most(Form::Shared);
                self.constants.insert(self.text(name), value);
            }
        }
    }

    fn field(&self, syntax: Syntax<'_>, name: &str, depth: usize) -> Node {
        syntax
            .child_by_field_name(name)
            .map_or(self.unknown(syntax), |it| self.evaluate(it, depth + 1))
    }

    fn evaluate(&self, syntax: Syntax<'_>, depth: usize) -> Node {
        let (text, parts) = (self.text(syntax), children(syntax));
        let known = |part: &Syntax<'_>| self.evaluate(*part, depth + 1).scalar().known().cloned();
        match syntax.kind() {
            _ if depth > MAX_DEPTH => self.unknown(syntax),
            "null" | "undefined" => self.node(syntax, Data::Null),
            "true" | "false" | "number" => {
                self.node(syntax, Data::Text(text.replace('_', "").into()))
            }
            "string" | "template_string" => {
                let piece = |part: &Syntax<'_>| match part.kind() {
                    "string_fragment" => Some(self.text(*part).to_owned()),
                    "template_substitution" => known(&part.named_child(0)?),
                    _ => None,
                };
                self.derived(syntax, parts.iter().map(piece).collect())
            }
            "identifier" if text == "__dirname" => {
                self.derived(syntax, self.folder.to_str().map(Into::into))
            }
            "identifier" | "shorthand_property_identifier" => {
                self.constants.get(text).cloned().unwrap_or_else(|| self.unknown(syntax))
            }
            "parenthesized_expression" if parts.len() == 1 => self.evaluate(parts[0], depth + 1),
            "member_expression" if parts.len() == 2 => {
                let member = self.evaluate(parts[0], depth + 1).child(self.text(parts[1]));
                member
                    .filter(|it| !matches!(it.data, Data::Unknown(_)))
                    .unwrap_or_else(|| self.unknown(syntax))
            }
            "binary_expression" => self.arithmetic(syntax, depth),
            "call_expression"
                if text.starts_with("path.join(") || text.starts_with("path.resolve(") =>
            {
                let pieces: Option<Vec<_>> =
                    parts.last().and_then(|it| children(*it).iter().map(known).collect());
                self.derived(
                    syntax,
                    pieces.map(|it| normalize(it.join("/").as_ref()).display().to_string()),
                )
            }
            "array" => {
                let items = |part: &Syntax<'_>| match self.spread(*part, depth) {
                    Some(spread) => spread.items(),
                    None => vec![self.evaluate(*part, depth + 1)],
                };
                let items: Vec<_> = parts.iter().flat_map(items).take(MAX_SIZE).collect();
                if items.len() < MAX_SIZE {
                    self.node(syntax, Data::List(items.into()))
                } else {
                    self.unknown(syntax)
                }
            }
            "object" => {
                let entries: Vec<_> =
                    parts.iter().flat_map(|it| self.entries(*it, depth)).take(MAX_SIZE).collect();
                if entries.len() < MAX_SIZE {
                    self.node(syntax, Data::Map(entries.into()))
                } else {
                    self.unknown(syntax)
                }
            }
            _ => self.unknown(syntax),
        }
    }

    fn spread(&self, part: Syntax<'_>, depth: usize) -> Option<Node> {
        let spread = part.named_child(0).filter(|_| part.kind() == "spread_element");
        spread.map(|spread| self.evaluate(spread, depth + 1))
    }

    fn entries(&self, part: Syntax<'_>, depth: usize) -> Vec<(Option<String>, Node)> {
        if let Some(spread) = self.spread(part, depth) {
            return spread.entries();
        }
        let key =
            part.child_by_field_name("key").filter(|key| key.kind() != "computed_property_name");
        let name = |key| Some(self.text(key).trim_matches(['"', '\'']).to_owned());
        vec![match key {
            Some(key) => (name(key), self.field(part, "value", depth)),
            None if part.kind() == "shorthand_property_identifier" => {
                (name(part), self.evaluate(part, depth + 1))
            }
            None => (None, self.unknown(part)),
        }]
    }

    /// Evaluates expressions such as `20 * 1000` and `__dirname + "/app"`.
    fn arithmetic(&self, syntax: Syntax<'_>, depth: usize) -> Node {
        let sides = ["left", "right"].map(|side| self.field(syntax, side, depth));
        let [Data::Text(left), Data::Text(right)] = sides.each_ref().map(|side| &side.data) else {
            return self.unknown(syntax);
        };
        let is_text = |side: &Node| side.place.text().starts_with(['"', '\'', '`']);
        let operator = syntax.child_by_field_name("operator").map(|it| it.kind());
        let number = match (operator, left.parse::<f64>(), right.parse::<f64>()) {
            (Some("+"), ..) if sides.iter().any(is_text) => {
                return self.derived(syntax, Some(format!("{left}{right}")));
            }
            (Some("+"), Ok(left), Ok(right)) => left + right,
            (Some("-"), Ok(left), Ok(right)) => left - right,
            (Some("*"), Ok(left), Ok(right)) => left * right,
            _ => return self.unknown(syntax),
        };
        let is_literal = sides.iter().all(|side| side.form == Form::Literal);
        let node = self.node(syntax, Data::Text(number.to_string().into()));
        if is_literal { node } else { node.at_most(Form::Derived) }
    }
}

fn children(syntax: Syntax<'_>) -> Vec<Syntax<'_>> {
    syntax.named_children(&mut syntax.walk()).filter(|child| child.kind() != "comment").collect()
}
