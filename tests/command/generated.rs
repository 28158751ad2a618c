//! The project as `igo new myapp` writes it.

use igo_tests::{Process, Signal, Wire, assert_has, eventually, get, succeed};

use crate::workshop::Workshop;

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn it_serves_and_ctrl_c_drains_it() {
    let workshop = Workshop::enter();
    workshop.build("");
    let mut run = workshop.igo("run");
    let mut app =
        Process::spawn(run.env("IGO_ADMIN__PORT", "0").current_dir(workshop.project.join("src")));
    let address = app.address_after("listening on http://");
    assert_eq!(get(address, "/").body, "Hello from myapp\n");

    let mut slow = Wire::asking(address, "GET /slow");
    let admin = app.address_after("admin port on http://");
    eventually("the handler runs", || get(admin, "/in-flight").body.contains("GET /slow"));
    app.signal_group(Signal::INT);
    assert_eq!(slow.reply().unwrap().body, "Done\n");
    drop(slow);
    assert_has(&app.expect_exit(0), &["SIGINT", "goodbye", "[shutdown:complete]"]);
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn a_build_without_tls_refuses_a_certificate_and_never_listens() {
    let workshop = Workshop::enter();
    workshop.build("");
    let files = [("IGO_HTTP__TLS__CERT", "cert.pem"), ("IGO_HTTP__TLS__KEY", "key.pem")];
    let log = Process::spawn(workshop.igo("run").envs(files)).expect_exit(1);
    assert_has(&log, &["http.tls", "the Cargo feature `tls`"]);
    assert!(!log.contains("listening on"), "{log}");
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn its_script_has_standard_output_to_itself() {
    let printed = succeed(&mut Workshop::enter().igo("exec stats"));
    assert!(printed.starts_with("Stats {") && printed.lines().count() == 1, "{printed}");
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn it_is_formatted_and_lint_free_with_any_features() {
    let workshop = Workshop::enter();
    // With the defaults, whatever the folders above say.
    succeed(&mut workshop.cargo("fmt --check -- --config-path /dev/null"));
    for features in [
        "",
        "http",
        "db",
        "cache",
        "http,db",
        "http,cache",
        "db,cache",
        "http,db,cache",
        "jobs",
        "http,jobs",
    ] {
        let mut clippy = workshop.cargo("clippy --all-targets --no-default-features --features");
        succeed(clippy.args([features, "--", "-D", "warnings"]));
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn its_own_test_passes_on_throwaway_servers_that_leave_nothing() {
    let (workshop, scratch) = (Workshop::enter(), tempfile::tempdir().unwrap());
    let results = succeed(workshop.igo("test --all-features").env("TMPDIR", scratch.path()));
    assert_has(&results, &["the_app_starts_serves_and_stops_cleanly ... ok"]);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

/// `igo config` and `igo doctor` have a list of their own, which must not drift from the plugins.
#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_app_accepts_every_default_that_igo_config_shows() {
    let workshop = Workshop::enter();
    let pools = [("IGO_DB__MAIN__MAX_SIZE", "2"), ("IGO_CACHE__MAIN__MAX_SIZE", "2")];
    let shown = succeed(workshop.igo("config").envs(pools));
    let default = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [key, value, "default"] => {
            Some((format!("IGO_{}", key.to_uppercase().replace('.', "__")), value.to_owned()))
        }
        _ => None,
    };
    let defaults: Vec<_> = shown.lines().filter_map(default).collect();
    assert!(defaults.len() > 20, "{shown}");

    workshop.build("--all-features");
    let mut app = Process::spawn(workshop.igo("run --all-features").envs(defaults));
    app.wait_for("listening on http://");
    assert!(!app.log().contains("WARN"), "{}", app.log());
    app.stop();
}
