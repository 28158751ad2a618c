//! Upgrades and rollbacks: reloads and migrations between this build and a build of the first release.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use igo_tests::{Load, Postgres, Process, Release, Signal, get, serving_process, succeed};
use rustix::process::kill_process;
use tempfile::TempDir;

use crate::workshop::Workshop;

const NEW: &str = env!("CARGO_BIN_EXE_specimen");

/// The first release's specimen.
fn specimen() -> &'static Path {
    static BUILT: LazyLock<PathBuf> =
        LazyLock::new(|| super::program(&Workshop::enter(), "specimen"));
    &BUILT
}

fn start(program: &Path, folder: &Path, variables: &[(&str, &str)]) -> Process {
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder).envs(variables.iter().copied());
    command.envs([
        ("PORT", "0"),
        ("IGO_RELOAD__ENABLED", "true"),
        ("IGO_SHUTDOWN__TIMEOUT", "50s"),
    ]);
    Process::spawn(&mut command)
}

#[test]
#[ignore = "builds the first release: use tests/run --deploy"]
fn upgrades_and_rollbacks_under_load_lose_nothing() {
    let (release, folder) = (Release::of(specimen()), TempDir::new().unwrap());
    let app = start(&release.path(), folder.path(), &[]);
    let address = app.address_after("listening on http://");
    let load = Load::start(address, 4, "GET /guarded");
    for (round, program) in [NEW.as_ref(), specimen()].repeat(3).into_iter().enumerate() {
        release.deploy(program);
        kill_process(serving_process(address), Signal::HUP).unwrap();
        app.wait_for_nth("[shutdown:complete]", round);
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
    let (release, folder) = (Release::of(NEW), TempDir::new().unwrap());
    let variables = [("IGO_RELOAD__SETTLE", "10m"), ("SPECIMEN", specimen().to_str().unwrap())];
    let app = start(&release.path(), folder.path(), &variables);
    let address = app.address_after("listening on http://");
    get(address, "/hello");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/service/fixtures/releases/crashes-at-once");
    release.deploy(script);
    app.signal(Signal::HUP);
    app.wait_for("reload failed, still serving: the new process stopped right after it was ready");
    assert_eq!(serving_process(address), app.pid());
}

#[test]
#[ignore = "builds the first release: use tests/run --deploy"]
fn an_upgrade_from_the_first_release_moves_to_the_new_folder() {
    let (root, current) = (TempDir::new().unwrap(), Release::of("/nowhere"));
    let deploy = |name: &str, program: &Path| {
        let folder = root.path().join(name);
        fs::create_dir(&folder).unwrap();
        succeed(Command::new("cp").arg(program).arg(folder.join("app")));
        fs::write(folder.join("igo.toml"), format!("http.live_path = '/{name}'")).unwrap();
        current.deploy(folder);
    };
    deploy("old", specimen());
    let app = start(&current.path().join("app"), &current.path(), &[]);
    let address = app.address_after("listening on http://");
    get(address, "/old");
    // The first release stays in its first folder through a reload of its own.
    for (round, (name, program)) in
        [("same", specimen()), ("new", NEW.as_ref())].into_iter().enumerate()
    {
        deploy(name, program);
        kill_process(serving_process(address), Signal::HUP).unwrap();
        app.wait_for_nth("[shutdown:complete]", round);
    }
    assert_eq!(get(address, "/new").status, 200);
}

#[test]
#[ignore = "builds the first release: use tests/run --deploy"]
fn each_release_reads_the_history_of_migrations_that_the_other_wrote() {
    let (postgres, folder) = (Postgres::start(), TempDir::new().unwrap());
    let variables = [("DATABASE_URL", &*postgres.url()), ("IGO_DB__MAIN__MIGRATE_ON_START", ".")];
    let files = [
        ("V1__größe-and more.sql", "\u{feff}create table runs (id int);\r\n"),
        ("V02__own.up.sql", "begin; insert into runs values (2); commit;"),
        ("V3__third.sql", "insert into runs values (3)"),
        ("V4__fourth.sql", "insert into runs values (4)"),
    ];
    for ((name, sql), program) in files.into_iter().zip([specimen(), NEW.as_ref()].repeat(2)) {
        fs::write(folder.path().join(name), sql).unwrap();
        let mut app = start(program, folder.path(), &variables);
        app.wait_for("ready pid=");
        assert!(!app.stop().contains("ERROR"));
    }
    assert_eq!(postgres.sql("select id from runs order by id"), "2\n3\n4");
}
