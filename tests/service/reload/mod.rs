//! Replacing the process on SIGHUP.

mod bad_release;
mod hand_over;
mod signals;

use igo_tests::{Release, Signal};

use crate::fixtures::{PROGRAM, Specimen};

const ENABLED: (&str, &str) = ("IGO_RELOAD__ENABLED", "true");

/// The old process would stay for longer than any test waits.
const NEVER_SETTLES: (&str, &str) = ("IGO_RELOAD__SETTLE", "10m");
const LONG_DELAY: (&str, &str) = ("IGO_SHUTDOWN__DELAY", "10m");

/// The line that a process logs when its start-up is over.
const READY: &str = "ready pid=";

fn script(name: &str) -> String {
    format!("{}/service/fixtures/releases/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Starts a reload whose new process stays in its start-up.
fn hanging_reload(variables: &[(&str, &str)]) -> (Specimen, Release) {
    let release = Release::of(PROGRAM);
    let specimen = Specimen::start_as(release.path(), variables);
    release.deploy(script("never-ready"));
    specimen.signal(Signal::HUP);
    specimen.wait_for("never ready");
    (specimen, release)
}
