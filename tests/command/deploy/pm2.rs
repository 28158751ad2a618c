//! pm2, with the generated ecosystem file.

use std::{fs, net::TcpListener, os::unix::fs::symlink, process::Command};

use igo_tests::{Process, Wire, assert_has, eventually, free_address, get, succeed};
use tempfile::TempDir;

use crate::workshop::Workshop;

/// A daemon of its own, which stops its apps when this is dropped.
struct Pm2<'a> {
    workshop: &'a Workshop,
    home: TempDir,
}

impl Pm2<'_> {
    fn command(&self, words: &str) -> Command {
        let mut pm2 = self.workshop.command("pm2", words);
        pm2.env("PM2_HOME", self.home.path());
        pm2.envs([("PM2_DISCRETE_MODE", "true"), ("PM2_DISABLE_VERSION_CHECK", "true")]);
        pm2
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.home.path().join(file)).unwrap()
    }
}

impl Drop for Pm2<'_> {
    fn drop(&mut self) {
        succeed(&mut self.command("kill"));
    }
}

#[test]
#[ignore = "needs pm2: use tests/run --deploy"]
fn pm2_waits_for_ready_and_lets_a_slow_request_finish() {
    let workshop = Workshop::enter();
    let release = workshop.project.join("target/release");
    let service = workshop.build("");
    fs::create_dir_all(&release).unwrap();
    fs::copy(service, release.join("myapp")).unwrap();

    let pm2 = Pm2 { workshop: &workshop, home: TempDir::new().unwrap() };
    let [address, admin] = [(); 2].map(|()| free_address());
    let mut start = pm2.command("start ecosystem.config.js");
    start.env("PORT", address.port().to_string()).env("IGO_ADMIN__PORT", admin.port().to_string());
    // Without the delay, only kill_timeout stands between the request and pm2's 1.6 s.
    start.envs([("IGO_HTTP__HOST", "127.0.0.1"), ("IGO_SHUTDOWN__DELAY", "0")]);
    // pm2 would wait for a missing ready message for longer than this does.
    assert!(Process::spawn(&mut start).exit().success());
    assert_eq!(get(address, "/health/ready").status, 200);

    let mut slow = Wire::asking(address, "GET /slow");
    eventually("the handler runs", || get(admin, "/in-flight").body.contains("GET /slow"));
    let mut stop = Process::spawn(&mut pm2.command("stop myapp"));
    assert_eq!(slow.reply().unwrap().body, "Done\n");
    drop(slow);
    stop.expect_exit(0);

    assert_has(&pm2.read("pm2.log"), &["online", "exited with code [0]"]);
    let log = pm2.read("logs/myapp-error.log");
    assert_has(&log, &["SIGINT", "running on_shutdown", r#""phase":"complete""#]);
    assert!(!log.contains("kill_timeout"), "{log}");
}

#[test]
#[ignore = "needs pm2: use tests/run --deploy"]
fn pm2_backs_off_from_a_failing_start_and_signals_the_app_alone() {
    let workshop = Workshop::enter();
    let folder = TempDir::new().unwrap();
    let (address, admin) = (free_address(), free_address());
    let release = folder.path().join("target/release");
    fs::create_dir_all(&release).unwrap();
    symlink(env!("CARGO_BIN_EXE_specimen"), release.join("myapp")).unwrap();
    let ecosystem = fs::read_to_string(workshop.project.join("ecosystem.config.js")).unwrap();
    // Only so that `pm2 start` returns while the app is not ready.
    fs::write(folder.path().join("ecosystem.config.js"), ecosystem.replace("60000", "100"))
        .unwrap();

    // The start fails for as long as the port is taken, as it would while the database is away.
    let taken = TcpListener::bind(address).unwrap();
    let pm2 = Pm2 { workshop: &workshop, home: TempDir::new().unwrap() };
    let mut start = pm2.command("start ecosystem.config.js");
    start.env("PORT", address.port().to_string()).env("IGO_ADMIN__PORT", admin.port().to_string());
    assert!(Process::spawn(start.current_dir(&folder)).exit().success());
    eventually("pm2 waits longer each time", || pm2.read("pm2.log").contains("restart in 1687ms"));
    drop(taken);
    eventually("it has started", || pm2.read("logs/myapp-error.log").contains("ready pid="));

    let mut working = Wire::asking(address, "GET /subprocess?ms=3000");
    eventually("the handler runs", || get(admin, "/in-flight").body.contains("GET /subprocess"));
    let mut stop = Process::spawn(&mut pm2.command("stop myapp"));
    assert_eq!(working.reply().unwrap().body, "done");
    drop(working);
    stop.expect_exit(0);
}
