//! Building a project's programs, and starting them.

pub(crate) mod build;
pub(crate) mod group;
pub(crate) mod output;
pub(crate) mod revision;
pub(crate) mod variables;
