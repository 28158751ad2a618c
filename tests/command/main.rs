//! The installed `igo`, the project that it generates, and the process managers around that.

mod deploy;
mod drill;
mod edits;
mod generated;
mod local;
mod member;
mod package;
mod rehearsal;
mod released;
mod tutorial;
mod undo;
mod watch;
mod workshop;
