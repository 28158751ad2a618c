//! `igo run --watch`.

use std::fs;

use igo_tests::{Load, Process, Signal, assert_has, eventually, get, succeed};

use crate::{edits::Edits, local::fresh};

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn a_working_session_fails_no_request() {
    let workshop = fresh();
    let mut edits = Edits::default();
    let mut edit = |file: &str, text: &str| edits.write(workshop.project.join(file), text);
    let read = |file| fs::read_to_string(workshop.project.join(file)).unwrap();
    workshop.build("--all-features");
    let mut watcher = Process::spawn(&mut workshop.igo("run --watch --all-features"));
    let address = watcher.address_after("listening on http://");
    let load = Load::start(address, 2, "GET /notes");
    let reloaded = |count| watcher.wait_for_nth("Reloaded", count);
    // The old process may answer for another moment.
    let serves = |path, body: &str| eventually(path, || get(address, path).body.contains(body));
    let printed_since = |start: usize| watcher.log()[start..].to_owned();
    watcher.wait_for("ready pid=");
    let start = watcher.log().len();

    let routes = read("src/web/mod.rs");
    edit("src/web/mod.rs", &routes.replace("Hello from", "Changed in"));
    reloaded(0);
    serves("/", "Changed in myapp");

    edit("src/web/mod.rs", &(routes.clone() + "nonsense"));
    watcher.wait_for("The previous build is still serving");
    let printed = printed_since(start);
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[0].contains("Reloaded") && lines[1].starts_with("error"), "{printed}");
    assert_has(&printed, &["nonsense"]);
    assert_eq!(get(address, "/").body, "Changed in myapp\n");

    let start = watcher.log().len();
    let talks =
        r#"let routes = routes(); let unused = 1; tracing::info!("mine"); eprintln!("plain");"#;
    edit("src/web/mod.rs", &routes.replace("let routes = routes();", talks));
    reloaded(1);
    assert_has(&printed_since(start), &["warning: unused", "plain"]);
    assert_has(&printed_since(start), &["INFO myapp::web: mine"]);
    edit("src/web/mod.rs", &routes);
    reloaded(2);

    let start = watcher.log().len();
    edit("igo.toml", "http.bogus = 1");
    watcher.wait_for("reload failed, still serving");
    let printed = printed_since(start);
    assert!(printed.lines().next().unwrap().contains("http.bogus"), "{printed}");
    edit("igo.toml", "http.live_path = '/alive'");
    reloaded(3);
    eventually("the probe has moved", || get(address, "/alive").status == 200);

    edit("target/ignored.rs", "");
    edit("migrations/V2__tags.sql", "create table tags ()");
    reloaded(4);
    assert_eq!(succeed(workshop.igo("db -XAtc").arg("select count(*) from tags")), "0\n");
    let tally = load.finish();
    assert_eq!((tally.lost, tally.refused, tally.failed), (0, 0, 0));

    edit(".env", "IGO_HTTP__LIVE_PATH=/again");
    watcher.wait_for("Restarting");
    let pid = watcher.wait_for_nth("ready pid=", 1);
    watcher.signal_group(Signal::INT);
    let log = watcher.expect_exit(0);
    assert_has(&log, &["Restarting", "SIGINT", "ready pid=", "SIGINT", "complete"]);
    assert_eq!(log.matches("Reloaded").count(), 5);
    assert!(!fs::exists(format!("/proc/{pid}")).unwrap());
    for server in ["postgres", "redis"] {
        let keeper = workshop.project.join(format!(".igo/{server}/keeper.lock"));
        fs::File::open(keeper).unwrap().try_lock().expect("the server has stopped");
    }
    succeed(&mut workshop.igo("db reset"));
}
