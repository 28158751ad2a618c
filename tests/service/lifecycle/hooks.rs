//! The shutdown hook and the crash hook.

use igo_tests::{Signal, assert_has};

use super::{MARK_CLOSE, SHORT};
use crate::fixtures::Specimen;

#[test]
fn a_hook_that_fails_in_any_way_does_not_stop_the_closing() {
    for how in ["error", "panic", "hang", "block"] {
        let mut specimen = Specimen::start(&[SHORT, MARK_CLOSE, ("SPECIMEN_HOOK", how)]);
        specimen.signal(Signal::TERM);
        assert_has(&specimen.expect_exit(1), &["running on_shutdown", "on_shutdown: "]);
        assert_eq!(specimen.marks(), ["hook", "closed"], "{how}");
    }
}

#[test]
fn a_crash_runs_its_own_hook_without_the_delay() {
    let delay = ("IGO_SHUTDOWN__DELAY", "10m");
    let mut specimen = Specimen::spawn(&[MARK_CLOSE, delay, ("SPECIMEN_CRASH_MS", "1")]);
    assert_has(&specimen.expect_exit(1), &["specimen crash"]);
    assert_eq!(specimen.marks(), ["crash", "closed"]);
}
