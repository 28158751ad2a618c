//! The invariants of the architecture page that can be read off the source.

mod cycles;
mod process_state;
mod source;
