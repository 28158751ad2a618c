//! A script, which is an app that serves nothing and ends by itself.

use std::{fs, process::Command};

use igo_tests::{Signal, assert_has};
use rustix::process::{Pid, kill_process};

use super::MARK_CLOSE;
use crate::fixtures::{PROGRAM, Specimen};

#[test]
fn a_script_opens_no_port_empties_its_queue_and_shuts_down_however_it_ends() {
    for (how, code, hook) in [("well", 0, "hook"), ("error", 1, "hook"), ("panic", 1, "crash")] {
        let mut command = Command::new(PROGRAM);
        let variables = [MARK_CLOSE, ("IGO_SHUTDOWN__DELAY", "10m")];
        let mut script = Specimen::spawn_as(command.args(["script", how]), &variables);
        assert_has(&script.expect_exit(code), &["listening: false"]);
        let mut marks = script.marks();
        assert_eq!(marks.pop().unwrap(), "closed");
        marks.sort_by_key(|mark| mark == hook);
        assert_eq!(marks, ["dequeued", hook]);
    }
}

#[test]
fn a_script_handles_no_signal() {
    let mut script = Specimen::spawn_as(Command::new(PROGRAM).args(["script", "hang"]), &[]);
    script.wait_for("listening: false");
    script.signal(Signal::TERM);
    assert_eq!(script.exit().code(), None);
}

/// The kernel gives PID 1 only the signals that it has a handler for.
#[test]
#[ignore = "needs a PID namespace: use tests/run"]
fn a_script_that_is_pid_1_ends_at_either_signal_unless_it_has_a_handler() {
    for (how, running, signal, code) in [
        ("hang", "listening: false", Signal::TERM, 143),
        ("hang", "listening: false", Signal::INT, 130),
        ("handle", "handling SIGTERM", Signal::TERM, 0),
    ] {
        let mut unshare = Command::new("/usr/bin/unshare");
        unshare.args(["--map-root-user", "--pid", "--fork", "/usr/bin/env"]);
        // A shell that runs the tests in the background has them ignore SIGINT.
        unshare.args(["--default-signal=INT", PROGRAM, "script", how]);
        let mut script = Specimen::spawn_as(&mut unshare, &[]);
        script.wait_for(running);
        let children = format!("/proc/{0}/task/{0}/children", script.pid());
        let pid_1 = fs::read_to_string(children).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(pid_1).unwrap(), signal).unwrap();
        script.expect_exit(code);
    }
}
