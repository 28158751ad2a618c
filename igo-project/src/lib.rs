//! What can be known of a project without compiling it: its manifest, its files, its settings and
//! which of those are secrets.
//!
//! This crate is a part of the `igo` command, and serves only igo-cli and igo-doctor. Its API may
//! change in any release, and it is not copied into projects.

mod feature;
mod files;
mod project;
pub mod rust;
mod secrets;
pub mod settings;
mod text;
mod workspace;

pub use self::{
    feature::Feature,
    files::{DOTENV, VENDOR_FOLDER, is_settings_file, normalize, unignored_files},
    project::{Project, kube_name},
    secrets::Secrets,
    text::{TextFile, plain},
    workspace::Workspace,
};
