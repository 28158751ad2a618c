//! The app at the system's limits on descriptors and threads.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
};

use igo_tests::{Process, Signal, Wire, assert_has, get, succeed};
use tempfile::TempDir;

use crate::fixtures::{PROGRAM, Specimen};

fn start_with_limit(ulimit: &str) -> Specimen {
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", &format!("ulimit {ulimit} && exec \"$0\""), PROGRAM]);
    Specimen::spawn_as(&mut limited, &[("IGO_HTTP__IDLE_TIMEOUT", "1h")])
}

#[test]
fn the_soft_limit_on_descriptors_is_raised() {
    let specimen = start_with_limit("-S -n 64");
    let mut crowd: Vec<_> = (0..100).map(|_| Wire::connect(specimen.address())).collect();
    assert_eq!(get(specimen.address(), "/health/live").status, 200);
    assert!(crowd.iter_mut().all(|client| client.ask("GET /hello").status == 200));
}

#[test]
fn near_the_hard_limit_idle_connections_make_room_and_busy_ones_stay() {
    let mut specimen = start_with_limit("-n 128");
    let upload = Wire::uploading(specimen.address());
    let mut crowd: Vec<_> = (0..300).map(|_| Wire::connect(specimen.address())).collect();

    // This handler needs a descriptor of its own, for the file of marks.
    assert_eq!(get(specimen.address(), "/slow").body, "done");
    assert_eq!(get(specimen.admin(), "/health/live").status, 200);
    crowd.remove(0).expect_close();
    upload.finish_upload();
    drop(crowd);
    assert_has(&specimen.stop(), &["closing idle connections"]);
}

#[test]
fn with_every_descriptor_in_use_accepting_only_pauses() {
    let mut specimen = start_with_limit("-n 64");
    let busy = |_| Wire::asking(specimen.address(), "GET /events");
    let crowd: Vec<_> = (0..80).map(busy).collect();
    specimen.wait_for("pausing, since no connection can be accepted");
    drop(crowd);
    assert_eq!(get(specimen.address(), "/hello").body, "hello");
    specimen.stop();
}

/// Runs programs as a user to whom the limit on threads applies, which root is not.
struct Unprivileged(TempDir);

impl Unprivileged {
    const NOBODY: u32 = 65_534;

    fn new() -> Self {
        let folder = TempDir::new_in("/tmp").unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        // `cp` writes the copy, since a file that any child of this process holds open cannot run.
        succeed(Command::new("install").args(["-m", "755", PROGRAM]).arg(folder.path()));
        Self(folder)
    }

    fn prlimit(&self) -> Command {
        let mut command = Command::new("/usr/bin/prlimit");
        if rustix::process::geteuid().is_root() {
            command.uid(Self::NOBODY).gid(Self::NOBODY);
        }
        command.current_dir(&self.0).env_clear().env("PORT", "0").env("SPECIMEN_MARKS", "marks");
        command.env("SPECIMEN_MARK_CLOSE", "1").env("IGO_SHUTDOWN__TIMEOUT", "50s");
        command
    }

    /// Starts the specimen, and once it serves lets it start no more threads.
    fn start_and_limit(&self, variables: &[(&str, &str)]) -> (Process, Wire) {
        let app = Process::spawn(self.prlimit().arg("./specimen").envs(variables.iter().copied()));
        let upload = Wire::uploading(app.address_after("listening on http://"));
        succeed(self.prlimit().args(["--nproc=1", &format!("--pid={}", app.pid())]));
        (app, upload)
    }

    fn marks(&self) -> String {
        fs::read_to_string(self.0.path().join("marks")).unwrap_or_default()
    }
}

#[test]
fn at_the_limit_on_threads_the_shutdown_still_drains_and_closes() {
    for (hook, timeout, code) in [("well", "50s", 0), ("block", "5s", 1)] {
        let user = Unprivileged::new();
        let (mut app, upload) =
            user.start_and_limit(&[("SPECIMEN_HOOK", hook), ("IGO_SHUTDOWN__TIMEOUT", timeout)]);
        app.signal(Signal::TERM);
        app.wait_for("[shutdown:subsystems_draining]");
        upload.finish_upload();
        app.expect_exit(code);
        assert_eq!(user.marks(), "hook\nclosed\n");
    }
}

#[test]
fn at_the_limit_on_threads_a_forced_exit_still_names_what_was_unfinished() {
    let user = Unprivileged::new();
    let (mut app, _upload) = user.start_and_limit(&[]);
    app.signal(Signal::TERM);
    app.wait_for("1 unfinished");
    app.signal(Signal::TERM);
    assert_has(&app.expect_exit(1), &["a second signal", "POST /count", "[shutdown:complete]"]);
}

#[test]
fn a_start_that_cannot_get_a_thread_for_the_log_says_so() {
    let user = Unprivileged::new();
    let log = Process::spawn(user.prlimit().args(["--nproc=1", "./specimen"])).expect_exit(1);
    assert_has(&log, &["cannot start", "thread"]);
}
