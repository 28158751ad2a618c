//! `igo upgrade`.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use clap::Args;
use igo_project::{Project, VENDOR_FOLDER};
use toml_edit::Item;

use crate::{
    say,
    scaffold::{lock_file, vendor},
};

#[derive(Args)]
pub(crate) struct Upgrade {
    /// Discard edits in third_party/igo, and accept an older release
    #[arg(long)]
    force: bool,
}

impl Upgrade {
    pub(crate) fn run(self, project: &Project) -> Result<()> {
        let source =
            project.manifest["dependencies"]["igo-core"].get("path").and_then(Item::as_str);
        let source = Path::new(source.unwrap_or_default());
        ensure!(
            source.ancestors().any(|folder| folder.ends_with(VENDOR_FOLDER)),
            "this project does not take igo from {VENDOR_FOLDER}: use `cargo update`, or update the \
             source that Cargo.toml names"
        );
        let folder = project.root.join(VENDOR_FOLDER);
        let parent = folder.parent().expect("VENDOR_FOLDER has two parts");
        fs::create_dir_all(parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        let fresh = scratch.path().join("new");
        vendor::write(&fresh)?;

        if folder.exists() {
            if vendor::is_same(&folder, &fresh)? {
                say::status("Fresh", format_args!("{VENDOR_FOLDER} is up to date"));
                return Ok(());
            }
            if !self.force {
                vendor::check_replaceable(&folder).context("nothing was changed")?;
            }
            fs::rename(&folder, scratch.path().join("old"))?;
        }
        fs::rename(fresh, folder)?;
        say::status(
            "Upgraded",
            format_args!("{VENDOR_FOLDER} to igo {}", env!("CARGO_PKG_VERSION")),
        );

        // The lock file has the old version of igo, so a build with `--locked` would fail.
        if project.root.join("Cargo.lock").exists() && !lock_file::refresh(&project.root) {
            say::warning(
                "Cargo.lock could not be updated offline. Run `cargo update --workspace` before a \
                 build with --locked, such as the Dockerfile's",
            );
        }
        Ok(())
    }
}
