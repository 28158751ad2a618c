//! The generated Dockerfile, built with buildah and run as a container would run it.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use igo_tests::{Process, Wire, assert_has, eventually, free_address, get, succeed};

use crate::workshop::Workshop;

fn as_root(program: &str) -> Command {
    let mut command =
        Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.arg(program);
    command
}

/// buildah's files belong to root, and are large.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        // It fails, and need not succeed, if the test ended before it had mounted the storage.
        as_root("umount").arg("--recursive").arg(self.0.join("storage")).status().unwrap();
        succeed(as_root("rm").arg("-rf").arg(&self.0));
    }
}

/// Gives the build's log, and the image's user, folder, command with its variables, and root.
fn build(scratch: &Path) -> (String, [String; 4]) {
    let mut build = as_root(concat!(env!("CARGO_MANIFEST_DIR"), "/command/deploy/build-image"));
    let toolchain = succeed(Command::new("rustc").args(["--print", "sysroot"]));
    build.arg(scratch.join("storage")).arg(env::var_os("BASE_IMAGE").expect("use tests/run"));
    let output = build
        .arg(toolchain.trim())
        .arg(scratch.join("crates"))
        .current_dir(scratch.join("myapp"))
        .output()
        .unwrap();
    let [image, log] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{log}");
    (
        log,
        Vec::from_iter(image.lines().filter(|it| !it.is_empty()).map(String::from))
            .try_into()
            .unwrap(),
    )
}

#[test]
#[ignore = "needs buildah and root: use tests/run --deploy"]
fn the_image_has_this_checkouts_binary_and_stops_as_pid_1_with_a_request_in_flight() {
    let workshop = Workshop::enter();
    let scratch = Scratch(tempfile::tempdir().unwrap().keep());
    let project = scratch.0.join("myapp");
    succeed(workshop.igo("new myapp").current_dir(&scratch.0));
    succeed(workshop.cargo("vendor --quiet ../crates").current_dir(&project));
    // As a checkout under a strict umask is.
    succeed(Command::new("chmod").args(["-R", "go="]).arg(&project));
    assert_has(&build(&scratch.0).0, &["Compiling tokio"]);

    // Another checkout, whose files are older than the last build.
    let routes = project.join("src/web/mod.rs");
    fs::write(&routes, fs::read_to_string(&routes).unwrap().replace("Hello from", "Changed in"))
        .unwrap();
    File::open(&routes).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let (log, [user, folder, command, root]) = build(&scratch.0);
    assert!(!log.contains("Compiling tokio"), "the dependencies were not cached:\n{log}");

    let ([address, admin], (uid, gid)) =
        ([(); 2].map(|()| free_address()), user.split_once(':').unwrap());
    let mut container = as_root("unshare");
    container.args([
        "--pid",
        "--fork",
        "--kill-child",
        "--root",
        &root,
        "--wd",
        &folder,
        "--setgid",
        gid,
        "--setuid",
        uid,
    ]);
    container.args(["/usr/bin/env", "-i", "IGO_HTTP__HOST=127.0.0.1"]);
    container
        .args([format!("PORT={}", address.port()), format!("IGO_ADMIN__PORT={}", admin.port())]);
    let mut app = Process::spawn(container.args(command.split_whitespace()));
    app.wait_for(r#""message":"ready","pid":1,"#);
    assert_eq!(get(address, "/").body, "Changed in myapp\n");
    let mut reads = as_root("chroot");
    succeed(reads.args([
        "--userspec",
        &user,
        &root,
        "cat",
        "/app/migrations/V1__create_notes.sql",
    ]));

    let mut slow = Wire::asking(address, "GET /slow");
    eventually("the handler runs", || get(admin, "/in-flight").body.contains("GET /slow"));
    let child_of = |pid: &str| {
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
            .ok()?
            .split(' ')
            .next()
            .filter(|it| !it.is_empty())
            .map(String::from)
    };
    let innermost =
        std::iter::successors(Some(app.pid().to_string()), |pid| child_of(pid)).last().unwrap();
    succeed(as_root("sh").args(["-c", &format!("kill {innermost}")]));
    assert_eq!(slow.reply().unwrap().body, "Done\n");
    drop(slow);
    assert_has(&app.expect_exit(0), &["SIGTERM", "still serving for 5s", r#""phase":"complete""#]);
}
