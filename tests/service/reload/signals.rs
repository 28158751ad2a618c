//! Signals that arrive during a reload, and SIGHUP when reloading is off.

use std::{fs, thread, time::Duration};

use igo_tests::{Signal, Wire, serving_process};
use rustix::process::kill_process;

use super::{ENABLED, NEVER_SETTLES, READY, hanging_reload};
use crate::fixtures::Specimen;

#[test]
fn a_stop_signal_in_a_reload_stops_both() {
    let (mut specimen, _release) = hanging_reload(&[ENABLED]);
    // The log only ends once neither process holds it.
    specimen.stop();
    assert_eq!(specimen.marks(), ["hook"]);
}

#[test]
fn a_stop_signal_while_the_new_process_settles_drains_both() {
    let mut specimen = Specimen::start(&[ENABLED, NEVER_SETTLES]);
    specimen.signal(Signal::HUP);
    specimen.wait_for_nth(READY, 1);
    // With the old process frozen, only the new one can accept.
    specimen.freeze();
    let upload = Wire::uploading(specimen.address());
    specimen.signal(Signal::CONT);

    specimen.signal(Signal::TERM);
    specimen.wait_for("1 unfinished");
    specimen.wait_for("[shutdown:complete]");
    upload.finish_upload();
    specimen.expect_exit(0);
    assert_eq!(specimen.marks(), ["hook", "hook"]);
}

#[test]
fn a_sighup_while_the_new_process_settles_reloads_again_afterwards() {
    let specimen = Specimen::start(&[ENABLED, ("IGO_RELOAD__SETTLE", "3s")]);
    specimen.signal(Signal::HUP);
    specimen.wait_for_nth(READY, 1);
    specimen.signal(Signal::HUP);
    specimen.wait_for_nth("[shutdown:complete]", 1);
    assert_eq!(serving_process(specimen.address()).to_string(), specimen.wait_for_nth(READY, 2));
}

#[test]
fn a_signal_to_each_process_and_its_relayed_copy_are_one_signal() {
    for successor_first in [true, false] {
        let mut specimen = Specimen::start(&[ENABLED]);
        let on_old = Wire::uploading(specimen.address());
        specimen.signal(Signal::HUP);
        specimen.wait_for_nth("has begun to drain", 1);
        let successor = serving_process(specimen.address());
        let on_new = Wire::uploading(specimen.address());

        let mut order = [specimen.pid(), successor];
        order.rotate_left(successor_first.into());
        for process in order {
            kill_process(process, Signal::TERM).unwrap();
            // Any sooner, and the next signal would pass for an echo.
            thread::sleep(Duration::from_millis(300));
        }
        on_new.finish_upload();
        on_old.finish_upload();
        specimen.expect_exit(0);
        assert_eq!(specimen.marks(), ["hook", "hook"]);
    }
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
