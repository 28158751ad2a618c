//! The earlier releases: their sources, and the programs that are built from them.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use igo_tests::succeed;

use super::REPOSITORY;
use crate::workshop::Workshop;

pub(crate) static FIRST: EarlierRelease = EarlierRelease::new(
    "79ae01b",
    &["igo-core", "igo-http", "igo-db", "igo-cache"],
    &["igo", "specimen"],
);

pub(crate) static SECOND: EarlierRelease = EarlierRelease::new(
    "25a244b",
    &["igo-core", "igo-telemetry", "igo-http", "igo-db", "igo-cache", "igo-jobs", "igo-test"],
    &["igo", "specimen", "migrator"],
);

pub(crate) static EARLIER_RELEASES: [&EarlierRelease; 2] = [&FIRST, &SECOND];

/// Makes Cargo choose the features of dependencies as it does for the tests and the linters, so that
/// it can use their builds again. There are no examples to build.
pub(super) const AS_FOR_THE_TESTS: &str = "--workspace --examples";

pub(crate) struct EarlierRelease {
    pub(crate) commit: &'static str,
    pub(crate) libraries: &'static [&'static str],
    programs: &'static [&'static str],
    source: OnceLock<PathBuf>,
    programs_folder: OnceLock<PathBuf>,
}

impl EarlierRelease {
    const fn new(
        commit: &'static str,
        libraries: &'static [&'static str],
        programs: &'static [&'static str],
    ) -> Self {
        Self {
            commit,
            libraries,
            programs,
            source: OnceLock::new(),
            programs_folder: OnceLock::new(),
        }
    }

    /// One of its programs. They are built in the workshop, since that has the turn on the build
    /// folder.
    pub(crate) fn program(&self, workshop: &Workshop, name: &str) -> PathBuf {
        assert!(self.programs.contains(&name), "{name} is not built for {}", self.commit);
        self.programs_folder.get_or_init(|| self.build_programs(workshop)).join(name)
    }

    /// Its specimen, for a test that does not hold the workshop.
    pub(crate) fn specimen(&self) -> PathBuf {
        self.program(&Workshop::enter(), "specimen")
    }

    /// Cargo in its source, with the build folder that all releases share.
    pub(super) fn cargo(&self, workshop: &Workshop, words: &str) -> Command {
        let source = self.source();
        let mut cargo = workshop.cargo(words);
        cargo.current_dir(source);
        // Cargo could take one release's build of a crate for another's with the same version. The
        // path of this wrapper, which only runs rustc, becomes part of the name of each such build.
        cargo.env("RUSTC_WORKSPACE_WRAPPER", source.join("env"));
        cargo
    }

    fn build_programs(&self, workshop: &Workshop) -> PathBuf {
        let words = format!("build --locked {AS_FOR_THE_TESTS} --target-dir target");
        let mut build = self.cargo(workshop, &words);
        for program in self.programs {
            build.args(["--bin", program]);
        }
        succeed(&mut build);
        self.source().join("target/debug")
    }

    fn source(&self) -> &Path {
        self.source.get_or_init(|| self.unpack())
    }

    fn unpack(&self) -> PathBuf {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(self.commit);
        fs::create_dir_all(&folder).unwrap();
        let mut archive = Command::new("git");
        archive.args(["archive", self.commit, "--output"]).arg(folder.join("source.tar"));
        succeed(archive.current_dir(REPOSITORY));
        succeed(Command::new("tar").args(["-xf", "source.tar"]).current_dir(&folder));

        let wrapper = folder.join("env");
        if !wrapper.exists() {
            symlink("/usr/bin/env", wrapper).unwrap();
        }
        folder
    }
}
