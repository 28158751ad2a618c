//! `igo run`, `igo exec` and `igo test`, in a project that has next to nothing to compile.

use std::{
    io::{self, BufRead, BufReader},
    os::unix::{net::UnixListener, process::ExitStatusExt},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::folder::{Folder, assert_has, expect};

const ECHO: &str = r#"//! Prints its arguments.
fn main() {
    println!("{} {:?}", std::process::id(), std::env::args().skip(1).collect::<Vec<_>>());
    std::process::exit(7);
}

#[test]
fn environment() {
    println!("IGO_ENV is {}", std::env::var("IGO_ENV").unwrap());
    println!("{:?}", std::env::var("IGO_CONFIG").map(std::fs::read_to_string));
}"#;

pub(crate) fn tiny_project() -> Folder {
    let project = Folder::empty();
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    project.write("Cargo.toml", package("tiny") + "[dependencies]\nigo-core.path = 'core'\n");
    project.write("core/Cargo.toml", package("igo-core"));
    project.write("core/src/lib.rs", "");
    project.write("src/main.rs", ECHO);
    project.write("src/bin/echo.rs", ECHO);
    project
}

#[test]
fn igo_becomes_the_program_from_any_subfolder() {
    let mut project = tiny_project();
    project.path.push("src/bin");
    for words in ["run -- --release", "exec echo --release", "exec echo -- --release"] {
        let mut igo = project.command(words);
        let igo = igo.arg("a b").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pid = igo.id();
        let output = igo.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(7), "{output:?}");
        assert_eq!(output.stdout, format!("{pid} [\"--release\", \"a b\"]\n").as_bytes());
    }
}

#[test]
fn scripts_are_listed_when_none_or_an_unknown_one_is_named() {
    let project = tiny_project();
    let list = "Scripts:\n  echo  Prints its arguments.\n";
    assert_eq!(project.succeed("exec"), list);
    assert_has(&project.fail("exec ecko"), &format!("no script named \"ecko\".\n{list}"));
}

#[test]
fn a_script_whose_feature_is_off_names_the_command_that_turns_it_on() {
    let project = tiny_project();
    let features = "[features]\ndb = []\njobs = ['db']\nextra = []\n";
    let scripts = "[[bin]]\nname = 'echo'\nrequired-features = ['jobs']\n\
                   [[bin]]\nname = 'other'\nrequired-features = ['db', 'extra']\n";
    project.write("Cargo.toml", project.read("Cargo.toml") + features + scripts);
    project.write("src/bin/other.rs", ECHO);
    let complaint = project.fail("exec echo");
    assert_has(&complaint, "Run `igo enable jobs`");
    assert_eq!(complaint.lines().filter(|line| line.contains("error")).count(), 1, "{complaint}");
    expect(&mut project.command("exec --features jobs echo"), 7);

    project.succeed("enable jobs");
    expect(&mut project.command("exec echo"), 7);
    assert_has(&project.fail("exec other"), "Run `igo exec --features extra other`");
}

#[test]
fn the_first_releases_migrate_script_is_not_run_with_arguments() {
    let project = tiny_project();
    let released = r#"//! Applies the migrations, and takes no args.
        fn main() -> ExitCode {
            // PostgreSQL will parse them.
            let open = async |app: &mut App| Db::open(app, "main").await;
            App::exec(open, async |db| {
                let applied = db.migrate("migrations").await?;
                println!("The database is up to date ({} applied).", applied.len());
                Ok(())
            })
        }"#;
    project.write("src/bin/migrate.rs", released);
    assert_has(&project.fail("exec migrate --help"), "igo_db::migrate_script");
    // Without arguments it gets as far as the build, for which this project lacks the crates.
    assert_has(&project.fail("exec migrate"), "the build failed");
}

#[test]
fn a_migrate_script_of_the_users_own_gets_its_arguments() {
    let project = tiny_project();
    project.write("src/bin/migrate.rs", "fn main() { /* db.migrate(\"migrations\") */ }");
    project.succeed("exec migrate --help");
}

#[test]
fn run_names_the_command_that_turns_a_missing_feature_on_once() {
    let project = tiny_project();
    project.write("igo.toml", "[metrics]\nrequests = true\npush_url = 'http://example.com'");
    let shown = expect(&mut project.command("run"), 7);
    assert_eq!(shown.matches("run `igo enable metrics`").count(), 1, "{shown}");
}

#[test]
fn run_gives_no_advice_on_a_feature_that_the_command_line_turns_on() {
    let project = tiny_project();
    project.write("core/Cargo.toml", project.read("core/Cargo.toml") + "[features]\nmetrics = []");
    project.write("igo.toml", "metrics.requests = true");
    let shown = expect(&mut project.command("run --features igo-core/metrics"), 7);
    assert!(!shown.contains("igo enable"), "{shown}");
}

#[test]
fn test_passes_on_its_arguments_and_cargos_verdict() {
    let project = tiny_project();
    for words in ["test -- --nocapture", "test --bin tiny environment -- --nocapture"] {
        assert_has(&project.succeed(words), "IGO_ENV is test");
    }
    project.write("src/main.rs", "fn main() { nonsense }");
    assert_has(&expect(&mut project.command("test"), 101), "nonsense");
    assert_has(&project.fail("run"), "the build failed");
}

#[test]
fn a_relative_igo_config_is_meant_from_where_the_command_was_typed() {
    let mut project = tiny_project();
    project.write("src/other.toml", "# the other file");
    let prints_it = r#"fn main() {
        let path = std::env::var("IGO_CONFIG").unwrap();
        println!("{}", std::fs::read_to_string(path).unwrap());
        std::process::exit(7);
    }"#;
    project.write("src/main.rs", prints_it);
    project.path.push("src");
    for (words, code) in [("run", 7), ("test -- --nocapture", 0), ("drill", 1)] {
        let output = expect(project.command(words).env("IGO_CONFIG", "other.toml"), code);
        assert_has(&output, "# the other file");
    }
}

#[test]
fn a_signal_during_the_build_leaves_no_orphan() {
    let project = tiny_project();
    let build_script = r#"fn main() {
        let mut socket = std::os::unix::net::UnixStream::connect("socket").unwrap();
        std::io::Write::write_all(&mut socket, b"building\n").unwrap();
        std::thread::sleep(std::time::Duration::from_secs(60));
        std::io::Write::write_all(&mut socket, b"orphaned\n").unwrap();
    }"#;
    project.write("build.rs", build_script);
    let listener = UnixListener::bind(project.path.join("socket")).unwrap();
    for signal in [Signal::INT, Signal::TERM] {
        let mut igo = project.command("run").stderr(Stdio::null()).spawn().unwrap();
        let mut socket = BufReader::new(listener.accept().unwrap().0);
        socket.skip_until(b'\n').unwrap();
        kill_process(Pid::from_child(&igo), signal).unwrap();
        assert_eq!(igo.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(io::read_to_string(socket).unwrap(), "");
    }
}
