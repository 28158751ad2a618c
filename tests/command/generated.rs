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
    assert_has(&app.expect_exit(0), &["SIGINT", "running on_shutdown", "[shutdown:complete]"]);
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn tls_settings_without_the_feature_never_fall_back_to_plain_http() {
    let workshop = Workshop::enter();
    workshop.build("");
    let files = [("IGO_HTTP__TLS__CERT", "cert.pem"), ("IGO_HTTP__TLS__KEY", "key.pem")];
    let log = Process::spawn(workshop.igo("run").envs(files)).expect_exit(1);
    assert_has(&log, &["http.tls", "`igo enable tls`", "the Cargo feature `tls`"]);
    assert!(!log.contains("listening on"), "{log}");
    assert_eq!(log.matches("igo enable").count(), 1, "{log}");
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn a_setting_whose_feature_is_off_names_the_command_that_turns_it_on() {
    let workshop = Workshop::enter();
    workshop.build("");
    let mut run = workshop.igo("run");
    for name in ["OTEL_EXPORTER_OTLP_ENDPOINT", "IGO_METRICS__PUSH_URL", "IGO_WEBHOOK__URL"] {
        run.env(name, "http://127.0.0.1:1");
    }
    let mut app = Process::spawn(run.env("IGO_ADMIN__PORT", "0"));
    assert_has(&get(app.address_after("admin port on http://"), "/metrics").body, &["igo enable"]);
    let log = app.stop();
    assert_has(&log, &["igo enable metrics", "igo enable webhook", "listening on"]);
    assert_has(&log, &["igo enable otel"]);
    for feature in ["otel", "metrics", "webhook"] {
        assert_eq!(log.matches(&format!("igo enable {feature}")).count(), 1, "{log}");
    }
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn a_feature_that_is_off_is_not_compiled() {
    let workshop = Workshop::enter();
    let crates = succeed(&mut workshop.cargo("tree --edges normal --prefix none"));
    for name in ["igo-telemetry", "igo-db", "igo-cache", "igo-jobs", "rustls"] {
        assert!(!crates.contains(name), "{name} is compiled:\n{crates}");
    }
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn its_script_has_standard_output_to_itself() {
    let workshop = Workshop::enter();
    workshop.build("");
    let output = workshop.igo("exec stats").env("CARGO_TERM_QUIET", "true").output().unwrap();
    let [printed, log] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(printed.starts_with("Stats {") && printed.lines().count() == 1, "{printed}");
    assert_eq!(log, "");
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn it_is_formatted_and_lint_free_with_any_features() {
    let workshop = Workshop::enter();
    // With the defaults, whatever the folders above say.
    succeed(&mut workshop.cargo("fmt --check -- --config-path /dev/null"));
    let pools = ["", "http", "db", "cache", "http,db", "http,cache", "db,cache", "jobs"];
    let larger = ["http,db,cache", "http,jobs", "http,db,cache,jobs,tls,metrics,otel,webhook"];
    for features in pools.into_iter().chain(larger) {
        let mut clippy = workshop.cargo("clippy --all-targets --no-default-features --features");
        succeed(clippy.args([features, "--", "-D", "warnings"]));
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn its_own_test_passes_on_throwaway_servers_that_leave_nothing() {
    let workshop = Workshop::enter();
    let scratch = tempfile::tempdir().unwrap();
    let results = succeed(workshop.igo("test --all-features").env("TMPDIR", scratch.path()));
    assert_has(&results, &["a_new_note_is_listed ... ok"]);
    assert_has(&results, &["an_announcement_enqueues_its_job ... ok"]);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);

    let lacking = Process::spawn(&mut workshop.cargo("test --all-features")).expect_exit(101);
    assert_has(&lacking, &["needs a URL", "`igo test`"]);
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
