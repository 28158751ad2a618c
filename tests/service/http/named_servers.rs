//! Named servers: their settings, their names, and their sockets in a reload and from systemd.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    process::Command,
};

use axum::Router;
use command_fds::{CommandFdExt, FdMapping};
use igo_core::{App, Config};
use igo_http::Http;
use igo_tests::{Load, Signal, Wire, assert_has, eventually, free_address, get, serving_process};
use rustix::process::kill_process;

use crate::fixtures::{Embedded, PROGRAM, Specimen, secure_settings, settings};

const SERVER: (&str, &str) = ("SPECIMEN_SERVER", "internal");
const PORT: (&str, &str) = ("IGO_HTTP__SERVERS__INTERNAL__PORT", "0");
const ANNOUNCED: &str = "http_internal on http://";

/// Starts the main server and a named one.
fn start_both(config: Config, name: &str) -> Result<Embedded<()>, String> {
    let assemble = async |app: &mut App| {
        Http::serve(app, Router::new())?;
        Http::serve_named(app, name, Router::new())
    };
    Embedded::try_start(config, assemble).map_err(|error| error.to_string())
}

#[test]
fn a_named_server_inherits_all_but_tls_and_can_overrule_it() {
    let config = secure_settings().set("http.ready_path", "/r").set("http.live_path", "/l");
    let config = config.set("http.servers.a.port", 0).set("http.servers.a.live_path", "/own");
    let served = start_both(config.set("http.servers.a.host", "127.0.0.1"), "a").unwrap();
    let statuses = |plugin| {
        ["/r", "/l", "/own"].map(|path| get(served.app.local_addr(plugin).unwrap(), path).status)
    };
    assert_eq!(statuses("http"), [200, 200, 404]);
    assert_eq!(statuses("http_a"), [200, 404, 200]);
}

#[test]
fn a_missing_port_a_bad_name_and_a_bad_key_are_named() {
    let with_port = || settings().set("http.servers.a.port", 0);
    for (config, name, said) in [
        (settings(), "a", "needs a port: set this key, or IGO_HTTP__SERVERS__A__PORT"),
        (with_port(), "a b", "valid in an environment variable"),
        (with_port(), "a__b", "valid in an environment variable"),
        (with_port().set("http.servers.a.prot", 1), "a", "http.servers.a.prot"),
        (with_port().set("http.servers.a.head_timeout", 0), "a", "http.servers.a.head_timeout"),
    ] {
        assert_has(&start_both(config, name).err().unwrap(), &[said]);
    }
}

#[test]
fn settings_for_a_server_that_the_app_lacks_get_a_warning() {
    let log = Specimen::start(&[PORT]).stop();
    assert_has(&log, &["http.servers.internal.port", "has no effect"]);
    assert!(!Specimen::start(&[SERVER, PORT]).stop().contains("has no effect"));
}

#[test]
fn it_has_its_own_name_in_the_metrics_and_the_log() {
    let mut specimen = Specimen::start(&[SERVER, PORT, ("IGO_METRICS__REQUESTS", "true")]);
    let address = specimen.address_after(ANNOUNCED);
    get(address, "/hello");
    let upload = Wire::uploading(address);
    let metrics = get(specimen.admin(), "/metrics").body;
    assert_has(&metrics, &["igo_in_flight{plugin=\"http_internal\"} 1"]);
    assert_has(
        &metrics,
        &["http_route=\"/hello\",http_response_status_code=\"200\",plugin=\"http_internal\""],
    );
    specimen.signal(Signal::TERM);
    specimen.wait_for("http_internal: POST /count");
    upload.finish_upload();
    specimen.expect_exit(0);
}

#[test]
fn systemd_can_hold_its_socket() {
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let mut early = Wire::asking(socket.local_addr().unwrap(), "GET /hello");
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "LISTEN_PID=$$ exec $0", PROGRAM]);
    command.fd_mappings(vec![FdMapping { parent_fd: socket.into(), child_fd: 3 }]).unwrap();
    let variables = [SERVER, PORT, ("LISTEN_FDS", "1"), ("LISTEN_FDNAMES", "http_internal")];
    let _specimen = Specimen::spawn_as(&mut command, &variables);
    assert_eq!(early.reply().unwrap().body, "hello");
}

#[test]
fn a_reload_can_add_a_server_hand_it_over_and_drop_it() {
    let folder = tempfile::tempdir().unwrap();
    let named = free_address();
    let port = named.port().to_string();
    let variables = [
        ("IGO_RELOAD__ENABLED", "true"),
        ("IGO_RELOAD__SETTLE", "50ms"),
        ("IGO_HTTP__SERVERS__INTERNAL__PORT", &port),
        ("SPECIMEN_SERVER_FILE", &folder.path().join("server").display().to_string()),
    ];
    let mut specimen = Specimen::start(&variables);
    let main = specimen.address();
    let mut reloads = 0;
    let mut reload = || {
        kill_process(serving_process(main), Signal::HUP).unwrap();
        assert_has(&specimen.wait_for_nth("[shutdown:complete]", reloads), &["exit_code=0"]);
        reloads += 1;
    };
    let main_load = Load::start(main, 2, "GET /hello");

    fs::write(folder.path().join("server"), "internal").unwrap();
    reload();
    let named_load = Load::start(named, 4, "GET /hello");
    for _ in 0..3 {
        named_load.wait_for_answers(50);
        reload();
    }
    let named_tally = named_load.finish();
    let upload = Wire::uploading(named);
    fs::remove_file(folder.path().join("server")).unwrap();
    let finishing = std::thread::spawn(move || {
        eventually("the dropped server refuses", || Wire::try_connect(named).is_err());
        upload.finish_upload();
    });
    reload();
    finishing.join().unwrap();

    for tally in [named_tally, main_load.finish()] {
        assert_eq!((tally.lost, tally.refused, tally.failed), (0, 0, 0));
    }
    Wire::connect(main).ask("POST /stop");
    specimen.expect_exit(0);
}
