//! The invariants of the architecture page that can be read off the source.

mod core_knows_no_plugin;
mod cycles;
mod examples;
mod hidden_items;
mod process_state;
mod source;
