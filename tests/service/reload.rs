//! Replacing the process on SIGHUP.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use igo_tests::{Load, Signal, Wire, assert_has, get};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::specimen::{PROGRAM, Specimen};

const ENABLED: (&str, &str) = ("IGO_RELOAD__ENABLED", "true");

/// The place that the binary is deployed to.
struct Release(TempDir);

impl Release {
    fn new() -> Self {
        let release = Self(TempDir::new().unwrap());
        release.deploy(PROGRAM);
        release
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("app")
    }

    fn deploy(&self, program: impl AsRef<Path>) {
        let staged = self.0.path().join("staged");
        symlink(program, &staged).unwrap();
        fs::rename(staged, self.path()).unwrap();
    }
}

#[test]
fn twenty_reloads_under_load_lose_and_refuse_nothing_though_one_binary_is_broken() {
    let release = Release::new();
    let mut specimen =
        Specimen::start_as(release.path(), &[ENABLED, ("IGO_SHUTDOWN__DELAY", "10m")]);
    let address = specimen.address();
    let loads = ["GET /guarded", "GET /health/ready"].map(|line| Load::start(address, 4, line));
    let serving = || Pid::from_raw(get(address, "/pid").body.parse().unwrap()).unwrap();

    let mut completed = 0;
    for round in 0..20 {
        loads[0].wait_for_answers(20);
        let (old, broken) = (serving(), round == 7);
        release.deploy(if broken { "/bin/false" } else { PROGRAM });
        kill_process(old, Signal::HUP).unwrap();
        if broken {
            specimen.wait_for("reload failed, still serving");
        } else {
            assert_has(&specimen.wait_for_nth("[shutdown:complete]", completed), &["exit_code=0"]);
            completed += 1;
        }
        assert_eq!(serving() == old, broken);
    }
    for tally in loads.map(Load::finish) {
        assert_eq!((tally.lost, tally.refused, tally.failed), (0, 0, 0));
    }
    assert_eq!(get(specimen.admin(), "/health/ready").status, 200);
    Wire::connect(address).ask("POST /stop");
    specimen.expect_exit(0);
}

/// Starts a reload whose new process stays in its start-up.
fn hanging_reload(variables: &[(&str, &str)]) -> (Specimen, Release) {
    let release = Release::new();
    let specimen = Specimen::start_as(release.path(), variables);
    release.deploy(concat!(env!("CARGO_MANIFEST_DIR"), "/service/never-ready"));
    specimen.signal(Signal::HUP);
    specimen.wait_for("never ready");
    (specimen, release)
}

#[test]
fn a_new_process_that_hangs_is_ended_and_the_old_one_keeps_serving() {
    let (mut specimen, _release) = hanging_reload(&[ENABLED, ("IGO_RELOAD__TIMEOUT", "2s")]);
    assert_has(&specimen.wait_for("reload failed, still serving"), &["not ready after 2s"]);
    assert_eq!(get(specimen.address(), "/health/ready").status, 200);
    specimen.stop();
}

#[test]
fn a_stop_signal_in_a_reload_stops_both() {
    let (mut specimen, _release) = hanging_reload(&[ENABLED]);
    // The log only ends once neither process holds it.
    specimen.stop();
    assert_eq!(specimen.marks(), ["hook"]);
}

#[test]
fn without_the_setting_sighup_is_left_alone() {
    let status = |variables| {
        let specimen = Specimen::start(variables);
        fs::read_to_string(format!("/proc/{}/status", specimen.pid().as_raw_nonzero())).unwrap()
    };
    let catches_hang_up = |status: String| {
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:\t")).unwrap();
        u64::from_str_radix(mask, 16).unwrap() & 1 == 1
    };
    assert_eq!([status(&[]), status(&[ENABLED])].map(catches_hang_up), [false, true]);
}
