//! `igo run --watch`.

use std::fs;

use igo_tests::{Load, Process, Signal, assert_has, get, succeed};

use crate::{edits::Edits, workshop::Workshop};

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn a_working_session_fails_no_request() {
    let workshop = Workshop::enter();
    let mut edits = Edits::default();
    let mut edit = |file: &str, text: &str| edits.write(workshop.project.join(file), text);
    let read = |file| fs::read_to_string(workshop.project.join(file)).unwrap();
    workshop.build("--all-features");
    let mut watcher = Process::spawn(&mut workshop.igo("run --watch --all-features"));
    let address = watcher.address_after("listening on http://");
    let load = Load::start(address, 2, "GET /notes");
    // The old process has gone once its shutdown is complete, so only the new one answers.
    let reloaded = |count| watcher.wait_for_nth("[shutdown:complete]", count);

    let routes = read("src/web/mod.rs");
    edit("src/web/mod.rs", &routes.replace("Hello from", "Changed in"));
    reloaded(0);
    assert_eq!(get(address, "/").body, "Changed in myapp\n");

    edit("src/web/mod.rs", &(routes.clone() + "nonsense"));
    watcher.wait_for("The previous build is still serving");
    assert_has(&watcher.log(), &["error", "nonsense"]);
    assert_eq!(get(address, "/").body, "Changed in myapp\n");
    edit("src/web/mod.rs", &routes);
    reloaded(1);

    edit("igo.toml", "http.bogus = 1");
    watcher.wait_for("reload failed, still serving");
    edit("igo.toml", "http.live_path = '/alive'");
    reloaded(3);
    assert_eq!(get(address, "/alive").status, 200);

    edit("target/ignored.rs", "");
    edit("migrations/V2__tags.sql", "create table tags ()");
    reloaded(4);
    assert_eq!(succeed(workshop.igo("db -XAtc").arg("select count(*) from tags")), "0\n");
    let tally = load.finish();
    assert_eq!((tally.lost, tally.refused, tally.failed), (0, 0, 0));

    edit(".env", "IGO_HTTP__LIVE_PATH=/again");
    watcher.wait_for("Restarting");
    let pid = watcher.wait_for_nth("ready pid=", 5);
    watcher.signal_group(Signal::INT);
    let log = watcher.expect_exit(0);
    assert_has(&log, &["Restarting", "SIGINT", "ready pid=", "SIGINT", "complete"]);
    assert_eq!(log.matches("Reloaded").count(), 4);
    assert!(!fs::exists(format!("/proc/{pid}")).unwrap());
    for server in ["postgres", "redis"] {
        let keeper = workshop.project.join(format!(".igo/{server}/keeper.lock"));
        fs::File::open(keeper).unwrap().try_lock().expect("the server has stopped");
    }
    succeed(&mut workshop.igo("db reset"));
}
