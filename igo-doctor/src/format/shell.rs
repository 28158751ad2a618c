//! The steps of a shell script that matter to the process that it starts.

use std::ops::Range;

use tree_sitter::{Node as Syntax, Parser};

use crate::source::file_name;

pub(crate) const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "zsh", "ksh"];

pub(crate) struct Step {
    pub(crate) range: Range<usize>,
    /// Whether the step always runs: it is not inside a condition, a loop or a function.
    pub(crate) is_certain: bool,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    /// `export NAME=value`, or `NAME=value` before a command. `None` is a value with an expansion.
    Export { name: String, value: Option<String> },
    /// A command's words without their quotes. A forked command runs in a subshell.
    Run { words: Vec<String>, is_forked: bool },
}

/// A node that is yet to be visited, with what it inherits from those around it.
struct Pending<'tree> {
    syntax: Syntax<'tree>,
    is_certain: bool,
    is_forked: bool,
}

/// Returns the script of a command such as `sh -c SCRIPT`.
pub(crate) fn inline_script(words: &[String]) -> Option<&str> {
    let [shell, option, script, ..] = words else { return None };
    let is_inline = option.starts_with('-') && option.ends_with('c');
    (SHELLS.contains(&file_name(shell)) && is_inline).then_some(script)
}

/// Returns the commands of an inline script. Any other command is returned as it is.
pub(crate) fn commands(words: &[String]) -> Vec<Vec<String>> {
    let Some(steps) = inline_script(words).and_then(steps) else {
        return vec![words.to_vec()];
    };
    let command = |step: Step| match step.action {
        Action::Run { words, .. } => Some(words),
        Action::Export { .. } => None,
    };
    steps.into_iter().filter_map(command).collect()
}

/// The steps in the order in which they are written, or `None` if the script is not valid.
pub(crate) fn steps(script: &str) -> Option<Vec<Step>> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse(script, None).filter(|tree| !tree.root_node().has_error())?;
    let text = |syntax: Syntax<'_>| &script[syntax.byte_range()];
    let word = |syntax| match shlex::split(text(syntax)) {
        Some(pieces) => pieces.join(" "),
        None => text(syntax).to_owned(),
    };

    let mut steps = Vec::new();
    let mut pending =
        vec![Pending { syntax: tree.root_node(), is_certain: true, is_forked: false }];
    while let Some(Pending { syntax, is_certain, is_forked }) = pending.pop() {
        let is_forked = is_forked
            || matches!(syntax.kind(), "pipeline" | "subshell" | "command_substitution")
            || syntax.next_sibling().is_some_and(|next| next.kind() == "&");
        let children: Vec<_> = syntax.named_children(&mut syntax.walk()).collect();
        let is_command = syntax.kind() == "command";
        let is_export =
            syntax.kind() == "declaration_command" && text(syntax).starts_with("export ");
        if is_command || is_export {
            let (assignments, words): (Vec<Syntax<'_>>, Vec<_>) =
                children.iter().partition(|child| child.kind() == "variable_assignment");
            for assignment in assignments {
                let written = word(assignment);
                let (name, value) = written.split_once('=')?;
                let is_expanded = value.contains(['$', '`']);
                let value = if is_expanded { None } else { Some(value.to_owned()) };
                let action = Action::Export { name: name.into(), value };
                steps.push(Step { range: assignment.byte_range(), is_certain, action });
            }
            if is_command {
                let action =
                    Action::Run { words: words.into_iter().map(word).collect(), is_forked };
                steps.push(Step { range: syntax.byte_range(), is_certain, action });
            }
        }
        let is_certain =
            is_certain && matches!(syntax.kind(), "program" | "list" | "redirected_statement");
        pending.extend(children.into_iter().rev().map(|syntax| Pending {
            syntax,
            is_certain,
            is_forked,
        }));
    }
    Some(steps)
}
