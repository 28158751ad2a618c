//! One installed server program with its data.

use std::{env, path::PathBuf};

use clap::Args;

#[derive(Args)]
pub(super) struct Install {
    pub(super) program: PathBuf,
    pub(super) folder: PathBuf,
    /// Whether the data is deleted when the server stops.
    #[arg(long)]
    pub(super) throwaway: bool,
}

/// Every file of this name on the `PATH`.
pub(super) fn on_path(program: &str) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(program));
    found.filter(|file| file.is_absolute() && file.is_file()).collect()
}
