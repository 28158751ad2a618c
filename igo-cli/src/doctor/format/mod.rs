//! File formats. These know how a file is written, and nothing of what it means.

pub(super) mod interpolate;
pub(super) mod javascript;
pub(super) mod lines;
mod node;
pub(super) mod shell;
pub(super) mod yaml;

pub(super) use node::{Data, Node};

/// Trees that are nested deeper than this are refused, which keeps every walk off the stack's end.
const MAX_DEPTH: usize = 100;
