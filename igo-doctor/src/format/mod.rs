//! Parsers for file formats. They handle syntax only, and know nothing about deployments.

pub(super) mod interpolate;
pub(super) mod javascript;
pub(super) mod lines;
mod node;
pub(super) mod shell;
pub(super) mod yaml;

pub(super) use node::{Data, Node};

/// Trees that are nested deeper than this are rejected, so that recursion cannot overflow the
/// stack.
const MAX_DEPTH: usize = 100;
