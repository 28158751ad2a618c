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
struct Scratch {
    path: PathBuf,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // It fails, and need not succeed, if the test ended before it had mounted the storage.
        as_root("umount").arg("--recursive").arg(self.path.join("storage")).status().unwrap();
        succeed(as_root("rm").arg("-rf").arg(&self.path));
    }
}

struct Image {
    build_log: String,
    /// `UID:GID`.
    user: String,
    folder: String,
    /// The command, after its variables.
    command: String,
    root: String,
}

/// Builds in the folder `myapp` of `scratch`, with the crates in its folder `crates`.
fn build(scratch: &Path, options: &[&str]) -> Image {
    let mut build = as_root(concat!(env!("CARGO_MANIFEST_DIR"), "/command/deploy/build-image"));
    let toolchain = succeed(Command::new("rustc").args(["--print", "sysroot"]));
    build.arg(scratch.join("storage")).arg(env::var_os("BASE_IMAGE").expect("use tests/run"));
    let output = build
        .arg(toolchain.trim())
        .arg(scratch.join("crates"))
        .args(options)
        .current_dir(scratch.join("myapp"))
        .output()
        .unwrap();
    let [printed, build_log] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{build_log}");
    let lines: Vec<_> = printed.lines().filter(|line| !line.is_empty()).map(String::from).collect();
    let [user, folder, command, root] = lines.try_into().unwrap();
    Image { build_log, user, folder, command, root }
}

/// Follows each process to its first child, and returns the last.
fn innermost_process(pid: String) -> String {
    let children =
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    match children.split_whitespace().next() {
        Some(child) => innermost_process(child.into()),
        None => pid,
    }
}

#[test]
#[ignore = "needs buildah and root: use tests/run --deploy"]
fn the_image_has_this_checkouts_binary_and_stops_as_pid_1_with_a_request_in_flight() {
    let workshop = Workshop::enter();
    let scratch = Scratch { path: tempfile::tempdir().unwrap().keep() };
    let project = scratch.path.join("myapp");
    succeed(workshop.igo("new myapp").current_dir(&scratch.path));
    succeed(workshop.cargo("vendor --quiet ../crates").current_dir(&project));
    // As a checkout under a strict umask is.
    succeed(Command::new("chmod").args(["-R", "go="]).arg(&project));
    assert_has(&build(&scratch.path, &[]).build_log, &["Compiling tokio"]);

    // Another checkout, whose files are older than the last build.
    let routes = project.join("src/web/mod.rs");
    fs::write(&routes, fs::read_to_string(&routes).unwrap().replace("Hello from", "Changed in"))
        .unwrap();
    File::open(&routes).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let Image { build_log, user, folder, command, root } = build(&scratch.path, &[]);
    assert!(
        !build_log.contains("Compiling tokio"),
        "the dependencies were not cached:\n{build_log}"
    );

    let (address, admin) = (free_address(), free_address());
    let (uid, gid) = user.split_once(':').unwrap();
    let mut container = as_root("unshare");
    container.args(["--pid", "--fork", "--kill-child", "--root", &root, "--wd", &folder]);
    container.args(["--setgid", gid, "--setuid", uid]);
    container.args(["/usr/bin/env", "-i", "IGO_HTTP__HOST=127.0.0.1"]);
    container
        .args([format!("PORT={}", address.port()), format!("IGO_ADMIN__PORT={}", admin.port())]);
    let mut app = Process::spawn(container.args(command.split_whitespace()));
    app.wait_for(r#""message":"ready","pid":1,"#);
    assert_eq!(get(address, "/").body, "Changed in myapp\n");
    let migration = "/app/migrations/V1__create_notes.sql";
    succeed(as_root("chroot").args(["--userspec", &user, &root, "cat", migration]));

    let mut slow = Wire::asking(address, "GET /slow");
    eventually("the handler runs", || get(admin, "/in-flight").body.contains("GET /slow"));
    let innermost = innermost_process(app.pid().to_string());
    succeed(as_root("sh").args(["-c", &format!("kill {innermost}")]));
    assert_eq!(slow.reply().unwrap().body, "Done\n");
    drop(slow);
    assert_has(&app.expect_exit(0), &["SIGTERM", "still serving for 5s", r#""phase":"complete""#]);
}

#[test]
#[ignore = "needs buildah and root: use tests/run --deploy"]
fn a_members_image_is_built_with_igo_from_git() {
    let workshop = Workshop::enter();
    let repository = workshop.repository("igo-in-image");
    let url = repository.url();
    let mount = format!("--volume={0}:{0}:ro", repository.folder.display());
    build_a_member(&workshop, &["--git", &url], &format!("git = '{url}'"), &[&mount]);
}

#[test]
#[ignore = "needs buildah and root: use tests/run --deploy"]
fn a_members_image_is_built_with_the_workspaces_copy_of_igo() {
    build_a_member(&Workshop::enter(), &[], "path = '../../third_party/igo/igo-core'", &[]);
}

/// Builds from the workspace's root. `source` is where the member's manifest takes igo from.
fn build_a_member(workshop: &Workshop, new_options: &[&str], source: &str, build_options: &[&str]) {
    let scratch = Scratch { path: tempfile::tempdir().unwrap().keep() };
    let top = scratch.path.join("myapp");
    let member = top.join("our services/shop");
    fs::create_dir_all(&member).unwrap();
    fs::write(
        top.join("Cargo.toml"),
        "[workspace]\nresolver = '3'\nmembers = ['our services/*']\n",
    )
    .unwrap();
    let mut new = workshop.igo("new shop --bare");
    succeed(new.args(new_options).current_dir(top.join("our services")));

    // Only the steps are under test, so igo is resolved and not compiled.
    fs::remove_dir_all(member.join("src")).unwrap();
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    let dependencies = format!(
        "[dependencies]\nwords.path = '../words'\nigo-core = {{ {source}, optional = true }}"
    );
    for (file, text) in [
        ("shop/Cargo.toml", &*(package("shop") + &dependencies)),
        ("shop/src/main.rs", r#"fn main() { print!("{}", words::HELLO) }"#),
        ("shop/igo.development.toml", ""),
        ("words/Cargo.toml", &package("words")),
        ("words/src/lib.rs", r#"pub const HELLO: &str = "hello";"#),
    ] {
        let path = top.join("our services").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    succeed(workshop.cargo("vendor --quiet ../crates").current_dir(&top));
    let options = [&["--file=our services/shop/Dockerfile"], build_options].concat();
    let image = build(&scratch.path, &options);
    let inside = |words: &[&str]| {
        succeed(as_root("chroot").args(["--userspec", &image.user, &image.root]).args(words))
    };
    assert_eq!(inside(&["/usr/local/bin/shop"]), "hello");
    assert_eq!(inside(&["ls", "/app"]), "igo.production.toml\nigo.toml\nmigrations\n");
}
