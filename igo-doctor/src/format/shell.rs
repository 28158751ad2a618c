//! The steps of a shell script that matter to the process that it starts.

use std::ops::Range;

use tree_sitter::{Node as Syntax, Parser};

pub(crate) struct Step {
    pub(crate) range: Range<usize>,
    /// Whether the step always runs: it is not inside a condition, a loop or a function.
    pub(crate) is_certain: bool,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    /// `export NAME=value`, or `NAME=value` before a command. `None` is a value with an expansion.
    Export(String, Option<String>),
    /// A command's words without their quotes, and whether it runs in a subshell.
    Run(Vec<String>, bool),
}

/// The steps in the order in which they are written, or `None` if the script is not valid.
pub(crate) fn steps(script: &str) -> Option<Vec<Step>> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse(script, None).filter(|tree| !tree.root_node().has_error())?;
    let text = |syntax: Syntax<'_>| &script[syntax.byte_range()];
    let word =
        |syntax| shlex::split(text(syntax)).map_or(text(syntax).to_owned(), |it| it.join(" "));

    let (mut steps, mut pending) = (Vec::new(), vec![(tree.root_node(), true, false)]);
    while let Some((syntax, is_certain, is_forked)) = pending.pop() {
        let is_forked = is_forked
            || matches!(syntax.kind(), "pipeline" | "subshell" | "command_substitution")
            || syntax.next_sibling().is_some_and(|next| next.kind() == "&");
        let children: Vec<_> = syntax.named_children(&mut syntax.walk()).collect();
        let mut add = |at: Syntax<'_>, action| {
            steps.push(Step { range: at.byte_range(), is_certain, action })
        };
        if syntax.kind() == "command"
            || text(syntax).starts_with("export ") && syntax.kind() == "declaration_command"
        {
            let (assignments, words): (Vec<Syntax<'_>>, Vec<_>) =
                children.iter().partition(|child| child.kind() == "variable_assignment");
            for assignment in assignments {
                let written = word(assignment);
                let (name, value) = written.split_once('=')?;
                add(
                    assignment,
                    Action::Export(
                        name.into(),
                        (!value.contains(['$', '`'])).then(|| value.into()),
                    ),
                );
            }
            if syntax.kind() == "command" {
                add(syntax, Action::Run(words.into_iter().map(word).collect(), is_forked));
            }
        }
        let is_certain =
            is_certain && matches!(syntax.kind(), "program" | "list" | "redirected_statement");
        pending.extend(children.into_iter().rev().map(|child| (child, is_certain, is_forked)));
    }
    Some(steps)
}
