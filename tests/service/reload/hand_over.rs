//! A reload that succeeds: no request is lost, and the new release takes over.

use std::{fs, os::unix::fs::symlink, process::Command};

use igo_tests::{Load, Process, Release, Signal, Wire, assert_has, get, serving_process};
use rustix::process::kill_process;
use tempfile::TempDir;

use super::{ENABLED, LONG_DELAY};
use crate::fixtures::{PROGRAM, Specimen};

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
