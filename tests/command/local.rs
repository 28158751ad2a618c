//! The private servers of `igo run` and `igo exec`.

use std::{
    fs::{self, File},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::MutexGuard,
};

use igo_tests::{Process, Signal, Wire, assert_has, eventually, get, succeed};

use crate::workshop::Workshop;

/// With `db` and `cache` built, and no data yet.
fn fresh() -> MutexGuard<'static, Workshop> {
    let workshop = Workshop::enter();
    workshop.build("--all-features");
    if workshop.project.join(".igo").exists() {
        wait_until_servers_have_gone(&workshop);
        fs::remove_dir_all(workshop.project.join(".igo")).unwrap();
    }
    workshop
}

/// A keeper and its server hold this lock for as long as either lives.
fn wait_until_servers_have_gone(workshop: &Workshop) {
    for server in ["postgres", "redis"] {
        if let Ok(lock) = File::open(workshop.project.join(format!(".igo/{server}/keeper.lock"))) {
            eventually("the server has gone", || lock.try_lock().is_ok());
        }
    }
}

fn run(workshop: &Workshop, variables: &[(&str, &str)]) -> (Process, SocketAddr) {
    let app = Process::spawn(workshop.igo("run --all-features").envs(variables.iter().copied()));
    let address = app.address_after("listening on http://");
    (app, address)
}

fn add_note(address: SocketAddr) {
    let (mut wire, body) = (Wire::connect(address), r#"{"text":"it's kept"}"#);
    let head = "POST /notes HTTP/1.1\r\nhost: test\r\ncontent-type: application/json";
    wire.send(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()));
    assert_eq!(wire.reply().unwrap().status, 201);
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_first_run_needs_no_set_up_and_a_script_shares_its_servers() {
    let workshop = fresh();
    let (mut app, address) = run(&workshop, &[("IGO_SHUTDOWN__DELAY", "2s")]);
    let sockets = app.wait_for("postgres:///postgres?user=igo&host=");
    let url = format!("postgres:///postgres?user=igo&host={sockets}");
    assert_eq!(succeed(workshop.command("psql", "-XAtc").args(["select user", &url])), "igo\n");
    let for_sqlx: igo_db::sqlx::postgres::PgConnectOptions = url.parse().unwrap();
    assert_eq!((for_sqlx.get_username(), for_sqlx.get_socket()), ("igo", Some(&(&sockets).into())));
    let private = Path::new(&sockets).parent().unwrap();
    assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    add_note(address);
    let stats: serde_json::Value = serde_json::from_str(&get(address, "/stats").body).unwrap();
    assert_eq!(stats["notes"], 1);

    let mut script = Process::spawn(&mut workshop.igo("exec --all-features stats"));
    assert_has(&script.expect_exit(0), &[&sockets, "a local Redis", "notes: 1"]);
    add_note(address);

    app.signal_group(Signal::INT);
    assert_has(&app.expect_exit(0), &["a local PostgreSQL", "db_main is closed"]);
    wait_until_servers_have_gone(&workshop);
    assert!(!private.exists());
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL and Redis: use tests/run --deploy"]
fn the_servers_stop_after_a_killed_app_and_keep_its_data() {
    let workshop = fresh();
    let migrated = succeed(&mut workshop.igo("exec --all-features migrate"));
    assert_has(&migrated, &["(1 applied)"]);
    let (mut app, address) = run(&workshop, &[]);
    add_note(address);
    app.signal_group(Signal::KILL);
    app.exit();
    wait_until_servers_have_gone(&workshop);

    let (mut app, address) = run(&workshop, &[]);
    assert_has(&get(address, "/notes").body, &["it's kept"]);
    app.stop();
}

#[test]
#[ignore = "compiles a project: use tests/run --deploy"]
fn a_real_environment_or_a_lost_url_never_gets_a_scratch_database() {
    let workshop = fresh();
    for (name, value) in [("IGO_ENV", "staging"), ("DATABASE_URL", "")] {
        let mut migrate = workshop.igo("exec --all-features migrate");
        migrate.env(name, value).env("REDIS_URL", "");
        assert_has(&Process::spawn(&mut migrate).expect_exit(1), &["Db 'main' needs a URL"]);
        assert!(!workshop.project.join(".igo").exists());
    }
}

#[test]
#[ignore = "compiles a project, and needs PostgreSQL: use tests/run --deploy"]
fn data_of_another_major_version_is_explained_and_kept() {
    let workshop = fresh();
    let version = workshop.project.join(".igo/postgres/data/PG_VERSION");
    fs::create_dir_all(version.parent().unwrap()).unwrap();
    fs::write(&version, "8.4\n").unwrap();
    let log = Process::spawn(&mut workshop.igo("run --all-features")).expect_exit(1);
    assert_has(&log, &["is from PostgreSQL 8.4", "It has not been touched"]);
    assert_eq!(fs::read_to_string(version).unwrap(), "8.4\n");
    fs::remove_dir_all(workshop.project.join(".igo")).unwrap();
}
