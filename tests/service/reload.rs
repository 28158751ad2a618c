//! Replacing the process on SIGHUP.

use std::{fs, os::unix::fs::symlink, process::Command, thread, time::Duration};

use igo_tests::{Load, Process, Release, Signal, Wire, assert_has, get, serving_process};
use rustix::process::kill_process;
use tempfile::TempDir;

use crate::specimen::{PROGRAM, Specimen};

const ENABLED: (&str, &str) = ("IGO_RELOAD__ENABLED", "true");

/// The old process would stay for longer than any test waits.
const NEVER_SETTLES: (&str, &str) = ("IGO_RELOAD__SETTLE", "10m");
const LONG_DELAY: (&str, &str) = ("IGO_SHUTDOWN__DELAY", "10m");
/// The line that a process logs when its start-up is over.
const READY: &str = "ready pid=";

fn script(name: &str) -> String {
    format!("{}/service/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn twenty_reloads_under_load_lose_and_refuse_nothing_though_one_binary_is_broken() {
    let release = Release::of(PROGRAM);
    let variables = [ENABLED, LONG_DELAY, ("IGO_RELOAD__SETTLE", "50ms")];
    let mut specimen = Specimen::start_as(release.path(), &variables);
    let address = specimen.address();
    let loads = [
        Load::start(address, 4, "GET /guarded"),
        Load::start(address, 4, "GET /health/ready"),
        Load::start(specimen.admin(), 4, "GET /health/ready"),
    ];
    let serving = || serving_process(address);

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
    let release = Release::of(PROGRAM);
    let specimen = Specimen::start_as(release.path(), variables);
    release.deploy(script("never-ready"));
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
fn a_release_that_fails_right_after_it_is_ready_leaves_the_old_one_serving() {
    let release = Release::of(PROGRAM);
    let variables = [ENABLED, NEVER_SETTLES, LONG_DELAY, ("SPECIMEN", PROGRAM)];
    let specimen = Specimen::start_as(release.path(), &variables);
    let load = Load::start(specimen.address(), 4, "GET /hello");
    for (round, broken) in ["crashes-at-once", "fails-at-once"].into_iter().enumerate() {
        release.deploy(script(broken));
        specimen.signal(Signal::HUP);
        let failure = specimen.wait_for_nth("reload failed, still serving", round);
        assert_has(&failure, &["exit status: 1"]);
        assert_eq!(serving_process(specimen.address()), specimen.pid());
        assert_eq!(get(specimen.admin(), "/health/ready").status, 200);
    }
    let tally = load.finish();
    assert_eq!((tally.lost, tally.refused, tally.failed), (0, 0, 0));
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
fn resting_connections_on_both_ports_get_one_more_request_from_the_old_process() {
    let mut specimen = Specimen::start(&[ENABLED, ("IGO_RELOAD__LINGER", "30s")]);
    let mut resting = [specimen.address(), specimen.admin()].map(Wire::connect);
    resting.iter_mut().for_each(|client| drop(client.ask("GET /health/live")));
    specimen.signal(Signal::HUP);
    // This line comes once a second, so by now the usual 2 s of a drain are over.
    specimen.wait_for_nth("unfinished", 2);
    for mut client in resting {
        assert!(client.ask("GET /health/live").says_close());
    }
    assert!(specimen.exit().success());
}

#[test]
fn a_linger_that_is_longer_than_the_drain_is_cut_short_and_is_no_failure() {
    let variables = [ENABLED, ("IGO_RELOAD__LINGER", "10m"), ("IGO_SHUTDOWN__TIMEOUT", "3s")];
    let mut specimen = Specimen::start(&variables);
    let mut resting = Wire::connect(specimen.address());
    resting.ask("GET /hello");
    specimen.signal(Signal::HUP);
    resting.expect_close();
    assert!(specimen.exit().success(), "{}", specimen.log());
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
fn each_release_runs_in_its_own_folder_when_a_link_names_the_current_one() {
    // A shell leaves the link in PWD. systemd does not, and has it only in the program's path.
    for from_a_shell in [true, false] {
        let root = TempDir::new().unwrap();
        let current = Release::of("/nowhere");
        let deploy = |number: usize| {
            let folder = root.path().join(number.to_string());
            fs::create_dir(&folder).unwrap();
            symlink(PROGRAM, folder.join("app")).unwrap();
            fs::write(folder.join("igo.toml"), format!("http.live_path = '/{number}'")).unwrap();
            current.deploy(folder);
        };
        deploy(0);
        let mut command = Command::new(current.path().join("app"));
        command.env_clear();
        if from_a_shell {
            command = Command::new("/bin/sh");
            command.args(["-c", "exec ./app"]).env_clear().env("PWD", current.path());
        }
        let app =
            Process::spawn(command.current_dir(current.path()).envs([ENABLED, ("PORT", "0")]));
        let address = app.address_after("listening on http://");

        for number in 1..=2 {
            deploy(number);
            kill_process(serving_process(address), Signal::HUP).unwrap();
            app.wait_for_nth("[shutdown:complete]", number - 1);
            assert_eq!(get(address, &format!("/{number}")).status, 200);
            fs::remove_dir_all(root.path().join((number - 1).to_string())).unwrap();
        }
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
