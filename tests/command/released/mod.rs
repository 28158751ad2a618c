//! Compatibility with the first release, which is built from the repository's history.

mod api;
mod project;
mod reload;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use igo_tests::succeed;

use crate::workshop::Workshop;

const FIRST_RELEASE: &str = "79ae01b";
const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The folder with the first release's source.
fn source() -> &'static Path {
    static UNPACKED: OnceLock<PathBuf> = OnceLock::new();
    UNPACKED.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(FIRST_RELEASE);
        fs::create_dir_all(&folder).unwrap();
        let mut archive = Command::new("git");
        archive.args(["archive", FIRST_RELEASE, "--output"]).arg(folder.join("source.tar"));
        succeed(archive.current_dir(REPOSITORY));
        succeed(Command::new("tar").args(["-xf", "source.tar"]).current_dir(&folder));
        folder
    })
}

/// The first release's `igo` or `specimen`. It is built in the workshop, since that has the turn
/// on the build folder.
pub(crate) fn program(workshop: &Workshop, name: &str) -> PathBuf {
    let build = "build --locked --workspace --bin igo --bin specimen --target-dir target";
    succeed(workshop.cargo(build).current_dir(source()));
    source().join("target/debug").join(name)
}
