//! Upgrades and rollbacks by reload, between this build and those of earlier releases.

use std::{fs, net::SocketAddr, path::Path, process::Command};

use igo_tests::{Load, Process, Release, Signal, get, serving_process, succeed};
use rustix::process::kill_process;
use tempfile::TempDir;

use super::{
    CURRENT_SPECIMEN,
    history::{EarlierRelease, FIRST, SECOND},
    start_specimen,
};

const CRASHES_AT_ONCE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/service/fixtures/releases/crashes-at-once");

#[test]
#[ignore = "builds the first release: use tests/run --deploy"]
fn reloads_to_and_from_the_first_release_lose_nothing() {
    upgrade_and_roll_back_under_load(&FIRST);
}

#[test]
#[ignore = "builds the second release: use tests/run --deploy"]
fn reloads_to_and_from_the_second_release_lose_nothing() {
    upgrade_and_roll_back_under_load(&SECOND);
}

fn upgrade_and_roll_back_under_load(earlier: &EarlierRelease) {
    let old = earlier.specimen();
    let release = Release::of(&old);
    let folder = TempDir::new().unwrap();
    let app = start_specimen(&release.path(), folder.path(), &[]);
    let address = app.address_after("listening on http://");

    let load = Load::start(address, 4, "GET /guarded");
    let programs = [Path::new(CURRENT_SPECIMEN), &old].repeat(3);
    for (round, program) in programs.into_iter().enumerate() {
        release.deploy(program);
        reload(&app, address, round);
        let running = fs::read_link(format!("/proc/{}/exe", serving_process(address))).unwrap();
        assert_eq!(running, program.canonicalize().unwrap());
    }
    let tally = load.finish();
    assert_eq!((tally.lost, tally.refused, tally.failed), (0, 0, 0));
}

/// The first release attaches the SYN filter to the shared listener when it stops.
#[test]
#[ignore = "builds the first release: use tests/run --deploy"]
fn a_rollback_that_crashes_at_once_does_not_deafen_the_port() {
    let old = FIRST.specimen();
    let release = Release::of(CURRENT_SPECIMEN);
    let folder = TempDir::new().unwrap();
    let variables = [("IGO_RELOAD__SETTLE", "10m"), ("SPECIMEN", old.to_str().unwrap())];
    let app = start_specimen(&release.path(), folder.path(), &variables);
    let address = app.address_after("listening on http://");
    get(address, "/hello");

    release.deploy(CRASHES_AT_ONCE);
    app.signal(Signal::HUP);
    app.wait_for("reload failed, still serving: the new process stopped right after it was ready");
    assert_eq!(serving_process(address), app.pid());
}

#[test]
#[ignore = "builds the first release: use tests/run --deploy"]
fn an_upgrade_from_the_first_release_moves_to_the_new_folder() {
    let old = FIRST.specimen();
    let root = TempDir::new().unwrap();
    let current = Release::of("/nowhere");
    let deploy = |name: &str, program: &Path| {
        let folder = root.path().join(name);
        fs::create_dir(&folder).unwrap();
        succeed(Command::new("cp").arg(program).arg(folder.join("app")));
        fs::write(folder.join("igo.toml"), format!("http.live_path = '/{name}'")).unwrap();
        current.deploy(folder);
    };
    deploy("old", &old);
    let app = start_specimen(&current.path().join("app"), &current.path(), &[]);
    let address = app.address_after("listening on http://");
    get(address, "/old");

    // The first release stays in its first folder through a reload of its own.
    deploy("same", &old);
    reload(&app, address, 0);
    deploy("new", Path::new(CURRENT_SPECIMEN));
    reload(&app, address, 1);
    assert_eq!(get(address, "/new").status, 200);
}

/// Reloads the process that serves, and waits until it has shut down.
fn reload(app: &Process, address: SocketAddr, earlier_reloads: usize) {
    kill_process(serving_process(address), Signal::HUP).unwrap();
    app.wait_for_nth("[shutdown:complete]", earlier_reloads);
}
