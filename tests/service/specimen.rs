//! The specimen as a child process.

use std::{
    ffi::OsStr,
    fs,
    net::SocketAddr,
    ops::{Deref, DerefMut},
    process::Command,
};

use igo_tests::{Process, Wire, eventually, get};
use tempfile::TempDir;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_specimen");

pub(crate) struct Specimen {
    process: Process,
    folder: TempDir,
}

impl Specimen {
    pub(crate) fn spawn_as(command: &mut Command, variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        command.env_clear().current_dir(&folder).env("SPECIMEN_MARKS", "marks");
        command.envs([("PORT", "0"), ("IGO_ADMIN__PORT", "0"), ("IGO_SHUTDOWN__TIMEOUT", "50s")]);
        Self { process: Process::spawn(command.envs(variables.iter().copied())), folder }
    }

    pub(crate) fn spawn(variables: &[(&str, &str)]) -> Self {
        Self::spawn_as(&mut Command::new(PROGRAM), variables)
    }

    pub(crate) fn start_as(program: impl AsRef<OsStr>, variables: &[(&str, &str)]) -> Self {
        let specimen = Self::spawn_as(&mut Command::new(program), variables);
        assert_eq!(get(specimen.address(), "/health/ready").status, 200);
        specimen
    }

    pub(crate) fn start(variables: &[(&str, &str)]) -> Self {
        Self::start_as(PROGRAM, variables)
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address_after("listening on http://")
    }

    pub(crate) fn admin(&self) -> SocketAddr {
        self.address_after("admin port on http://")
    }

    /// Sends a request, and waits until its handler runs.
    pub(crate) fn begin(&self, line: &str) -> Wire {
        let wire = Wire::asking(self.address(), line);
        let name = line.split('?').next().unwrap();
        eventually(name, || get(self.admin(), "/in-flight").body.contains(name));
        wire
    }

    pub(crate) fn marks(&self) -> Vec<String> {
        let marks = fs::read_to_string(self.folder.path().join("marks")).unwrap_or_default();
        marks.lines().map(str::to_owned).collect()
    }
}

impl Deref for Specimen {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Specimen {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
