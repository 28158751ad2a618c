//! The installed `igo`, the project that it generates, and the process managers around that.

mod deploy;
mod drill;
mod generated;
mod local;
mod package;
mod released;
mod tutorial;
mod watch;
mod workshop;
