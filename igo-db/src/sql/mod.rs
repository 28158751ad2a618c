//! SQL as far as psql understands it: where statements, comments and quoted texts begin and end.

mod lexer;
mod literals;
mod names;
mod split;

pub(crate) use lexer::Comment;
pub(crate) use literals::{has_relative_time, without_literals};
pub(crate) use names::{Name, names};
pub(crate) use split::{Split, Statement, split};
