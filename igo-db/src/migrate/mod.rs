//! Migrations from a folder of SQL files. The history table has refinery's format, but igo runs the
//! files itself.

mod apply;
mod check;
mod directives;
mod failure;
mod folder;
mod history;
mod installer;
mod pending;
mod runner;
mod script;
mod snapshot;
mod statement;
mod status;

pub(crate) use check::check_pending;
pub(crate) use folder::checksums;
pub use installer::Installer;
pub(crate) use status::print_status;
