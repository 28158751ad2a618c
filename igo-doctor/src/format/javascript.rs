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
        match statement.kind() {
            "lexical_declaration" | "variable_declaration" => module.declare(statement),
            "export_statement" => exported = Some(module.field(statement, "value", 0)),
            _ if let Some(assignment) = module.assignment_to_exports(statement) => {
                exported = Some(module.field(assignment, "right", 0));
            }
            "import_statement" | "function_declaration" | "hash_bang_line" => {}
            _ => {
                let may_change_exports = module.forget_mentioned(statement);
                if may_change_exports {
                    exported = Some(module.unknown(statement));
                }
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
        match text {
            Some(text) if text.len() < MAX_SIZE => {
                self.node(syntax, Data::Text(text.into())).at_most(Form::Derived)
            }
            _ => self.unknown(syntax),
        }
    }

    fn assignment_to_exports<'tree>(&self, statement: Syntax<'tree>) -> Option<Syntax<'tree>> {
        let assignment =
            statement.named_child(0).filter(|child| child.kind() == "assignment_expression")?;
        let target = assignment.child_by_field_name("left")?;
        (self.text(target) == "module.exports").then_some(assignment)
    }

    /// Makes each constant unknown that `statement` mentions and so may change. Returns whether the
    /// exports may change too, as they do if they hold an object or an array that has changed.
    fn forget_mentioned(&mut self, statement: Syntax<'_>) -> bool {
        let text = self.text(statement);
        let unknown = self.unknown(statement);
        let mut may_change_exports = text.contains("exports");
        for (name, value) in &mut self.constants {
            let is_text = matches!(value.data, Data::Text(_));
            // Only an assignment can change a string or a number.
            if !text.contains(name) || (is_text && !text.contains('=')) {
                continue;
            }
            may_change_exports |= !is_text && !matches!(value.data, Data::Unknown(_));
            *value = unknown.clone();
        }
        may_change_exports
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
        match syntax.child_by_field_name(name) {
            Some(field) => self.evaluate(field, depth + 1),
            None => self.unknown(syntax),
        }
    }

    fn evaluate(&self, syntax: Syntax<'_>, depth: usize) -> Node {
        let text = self.text(syntax);
        let parts = children(syntax);
        match syntax.kind() {
            _ if depth > MAX_DEPTH => self.unknown(syntax),
            "null" | "undefined" => self.node(syntax, Data::Null),
            "true" | "false" | "number" => {
                self.node(syntax, Data::Text(text.replace('_', "").into()))
            }
            "string" | "template_string" => self.derived(syntax, self.string(&parts, depth)),
            "identifier" if text == "__dirname" => {
                self.derived(syntax, self.folder.to_str().map(Into::into))
            }
            "identifier" | "shorthand_property_identifier" => {
                self.constants.get(text).cloned().unwrap_or_else(|| self.unknown(syntax))
            }
            "parenthesized_expression" if parts.len() == 1 => self.evaluate(parts[0], depth + 1),
            "member_expression" if parts.len() == 2 => {
                match self.evaluate(parts[0], depth + 1).child(self.text(parts[1])) {
                    Some(member) if !matches!(member.data, Data::Unknown(_)) => member,
                    _ => self.unknown(syntax),
                }
            }
            "binary_expression" => self.arithmetic(syntax, depth),
            "call_expression" => self.derived(syntax, self.joined_path(syntax, depth)),
            "array" => self.array(syntax, depth),
            "object" => self.object(syntax, depth),
            _ => self.unknown(syntax),
        }
    }

    /// Evaluates an operand that has to be a string or a number.
    fn known_text(&self, operand: Syntax<'_>, depth: usize) -> Option<String> {
        self.evaluate(operand, depth + 1).scalar().known().cloned()
    }

    fn string(&self, parts: &[Syntax<'_>], depth: usize) -> Option<String> {
        let piece = |part: &Syntax<'_>| match part.kind() {
            "string_fragment" => Some(self.text(*part).to_owned()),
            "template_substitution" => self.known_text(part.named_child(0)?, depth),
            _ => None,
        };
        parts.iter().map(piece).collect()
    }

    /// Evaluates a call of `path.join` or `path.resolve`. Any other call is unknown.
    fn joined_path(&self, call: Syntax<'_>, depth: usize) -> Option<String> {
        let function = self.text(call.child_by_field_name("function")?);
        if !matches!(function, "path.join" | "path.resolve") {
            return None;
        }
        let arguments = children(call.child_by_field_name("arguments")?);
        let pieces: Option<Vec<_>> =
            arguments.into_iter().map(|argument| self.known_text(argument, depth)).collect();
        Some(normalize(pieces?.join("/").as_ref()).display().to_string())
    }

    fn array(&self, syntax: Syntax<'_>, depth: usize) -> Node {
        let mut items = Vec::new();
        for part in children(syntax) {
            match self.spread(part, depth) {
                Some(spread) => items.extend(spread.items()),
                None => items.push(self.evaluate(part, depth + 1)),
            }
            if items.len() >= MAX_SIZE {
                return self.unknown(syntax);
            }
        }
        self.node(syntax, Data::List(items.into()))
    }

    fn object(&self, syntax: Syntax<'_>, depth: usize) -> Node {
        let mut entries = Vec::new();
        for part in children(syntax) {
            entries.extend(self.entries(part, depth));
            if entries.len() >= MAX_SIZE {
                return self.unknown(syntax);
            }
        }
        self.node(syntax, Data::Map(entries.into()))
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
        let operator = syntax.child_by_field_name("operator").map(|operator| operator.kind());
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
