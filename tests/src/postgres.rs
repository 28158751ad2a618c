//! A throwaway PostgreSQL server, which a test can crash and freeze.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    os::unix::{fs::chown, process::CommandExt},
    panic::{self, AssertUnwindSafe},
    path::Path,
    process::Command,
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{Certificates, Process, eventually, free_address, succeed};

/// PostgreSQL and PgBouncer refuse to run as root.
const NOBODY: u32 = 65_534;

/// A server with the user `igo`, whose password needs escaping. It also listens in its folder.
#[derive(Debug)]
pub struct Postgres {
    process: Process,
    /// Where it listens.
    pub address: SocketAddr,
    folder: TempDir,
}

impl Postgres {
    /// The password as a URL has it.
    pub const PASSWORD: &str = "hu%2Fsh%40%3A%25";

    /// Starts one without TLS.
    pub fn start() -> Self {
        Self::start_with("", |_| {})
    }

    /// Starts one that offers TLS, with [`Certificates`] in its folder.
    pub fn start_with_tls() -> Self {
        let tls = "ssl=on\nssl_cert_file='../server.crt'\nssl_key_file='../server.key'";
        Self::start_with(tls, Certificates::write)
    }

    /// Starts a standby that streams from this one.
    pub fn standby(&self) -> Self {
        let copy = format!("-D data -U igo -R -N -c fast -p {} -h", self.address.port());
        Self::start_with("", |folder| {
            give_away(folder);
            succeed(unprivileged("pg_basebackup", folder).args(copy.split(' ')).arg(self.folder()));
        })
    }

    fn start_with(settings: &str, prepare: impl FnOnce(&Path)) -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let address = free_address();
        let path = folder.path();
        prepare(path);
        if !path.join("data").exists() {
            Self::create_cluster(path);
        }
        let port = address.port();
        let sockets = path.display();
        let file = path.join("data/postgresql.auto.conf");
        let settings = format!(
            "{}port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories='{sockets}'\n\
             fsync=off\n{settings}\n",
            fs::read_to_string(&file).unwrap()
        );
        fs::write(file, settings).unwrap();
        Self { process: Self::launch(path), address, folder }
    }

    fn create_cluster(folder: &Path) {
        fs::write(folder.join("password"), "hu/sh@:%").unwrap();
        give_away(folder);
        let args = "-D data -U igo -N -E UTF8 --pwfile=password --auth-local=trust --auth-host=md5";
        succeed(unprivileged("initdb", folder).args(args.split(' ')));
    }

    fn launch(folder: &Path) -> Process {
        let process = Process::spawn(unprivileged("postgres", folder).args(["-D", "data"]));
        process.wait_for("ready to accept");
        process
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Its log, with everything that it has logged so far.
    pub fn log(&self) -> String {
        let marker = format!("the end of the log after {} bytes", self.process.log().len());
        self.sql(&format!("do $$ begin raise log '%', replace('{marker}', ' ', '_'); end $$"));
        self.process.wait_for(&marker.replace(' ', "_"));
        self.process.log()
    }

    /// Puts a line at the top of `pg_hba.conf`, and restarts the server.
    pub fn authenticate_by(&mut self, line: &str) {
        let file = self.folder().join("data/pg_hba.conf");
        let lines = format!("{line}\n{}", fs::read_to_string(&file).unwrap());
        self.crash(|| fs::write(file, lines).unwrap());
    }

    /// A URL over TCP.
    pub fn url(&self) -> String {
        Self::url_at(self.address)
    }

    /// The same by way of another address.
    pub fn url_at(address: SocketAddr) -> String {
        format!("postgres://igo:{}@{address}/postgres", Self::PASSWORD)
    }

    /// Runs SQL in a session of its own, and gives the rows as lines.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let mut psql = Command::new("psql");
        psql.args(["-XAtq", "-U", "igo", "-d", "postgres", "-p", &self.address.port().to_string()]);
        succeed(psql.arg("-h").arg(self.folder()).args(["-c", sql])).trim().to_owned()
    }

    /// How many other clients' sessions there are for which `condition` holds.
    pub fn sessions(&self, condition: &str) -> usize {
        let others = "backend_type = 'client backend' and pid <> pg_backend_pid()";
        let count = format!("select count(*) from pg_stat_activity where {others} and {condition}");
        self.sql(&count).parse().unwrap()
    }

    /// Stops it as a crash would, runs `meanwhile`, and starts it again.
    pub fn crash(&mut self, meanwhile: impl FnOnce()) {
        self.process.signal(Signal::QUIT);
        self.process.exit();
        meanwhile();
        self.process = Self::launch(self.folder.path());
    }

    /// Runs `meanwhile` with the server and every session stopped.
    pub fn freeze(&self, meanwhile: impl FnOnce()) {
        let sessions = self.sql("select pid from pg_stat_activity where pid <> pg_backend_pid()");
        let pids = sessions.lines().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap());
        let pids: Vec<_> = pids.chain([self.process.pid()]).collect();
        let stopped = signal_each(&pids, Signal::STOP);
        assert!(stopped > 1);
        let outcome = panic::catch_unwind(AssertUnwindSafe(meanwhile));
        signal_each(&pids, Signal::CONT);
        outcome.unwrap();
    }

    /// Starts a PgBouncer that shares two server connections by transaction, and gives its URL.
    pub fn bouncer(&self) -> (Process, String) {
        let address = free_address();
        let sockets = self.folder().display();
        let settings = format!(
            "[databases]\npostgres = host={sockets} port={} user=igo\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 2\n",
            self.address.port(),
            address.port()
        );
        fs::write(self.folder().join("bouncer.ini"), settings).unwrap();
        let process = Process::spawn(unprivileged("pgbouncer", self.folder()).arg("bouncer.ini"));
        eventually("PgBouncer listens", || TcpStream::connect(address).is_ok());
        (process, format!("postgres://igo@{address}/postgres"))
    }
}

impl Drop for Postgres {
    /// Its sessions have process groups of their own, so only it can end them.
    fn drop(&mut self) {
        if kill_process(self.process.pid(), Signal::QUIT).is_ok() {
            self.process.exit();
        }
    }
}

/// Gives how many of the processes were still there to be signalled.
fn signal_each(pids: &[Pid], signal: Signal) -> usize {
    let mut signalled = 0;
    for &pid in pids {
        if kill_process(pid, signal).is_ok() {
            signalled += 1;
        }
    }
    signalled
}

/// Gives a folder and its files to the user that the servers run as.
fn give_away(folder: &Path) {
    if !geteuid().is_root() {
        return;
    }
    chown(folder, Some(NOBODY), None).unwrap();
    for entry in fs::read_dir(folder).unwrap() {
        chown(entry.unwrap().path(), Some(NOBODY), None).unwrap();
    }
}

fn unprivileged(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env("LC_ALL", "C");
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}
