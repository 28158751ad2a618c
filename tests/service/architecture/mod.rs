//! The invariants of the architecture page that can be read off the source.

mod source;
