//! Throwaway PostgreSQL and Redis servers, which a test can restart, freeze and kill.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    os::unix::{fs::chown, process::CommandExt},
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
        let (folder, address) = (tempfile::tempdir_in("/tmp").unwrap(), free_address());
        let path = folder.path();
        prepare(path);
        if !path.join("data").exists() {
            fs::write(path.join("password"), "hu/sh@:%").unwrap();
            give_away(path);
            let initdb =
                "-D data -U igo -N -E UTF8 --pwfile=password --auth-local=trust --auth-host=md5";
            succeed(unprivileged("initdb", path).args(initdb.split(' ')));
        }
        let (port, sockets) = (address.port(), path.display());
        let file = path.join("data/postgresql.auto.conf");
        let settings = format!(
            "{}port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories='{sockets}'\n\
             fsync=off\n{settings}\n",
            fs::read_to_string(&file).unwrap()
        );
        fs::write(file, settings).unwrap();
        Self { process: Self::launch(path), address, folder }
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
        let signal = |signal| pids.iter().filter(|pid| kill_process(**pid, signal).is_ok()).count();
        assert!(signal(Signal::STOP) > 1);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        signal(Signal::CONT);
        outcome.unwrap();
    }

    /// Starts a PgBouncer that shares two server connections by transaction, and gives its URL.
    pub fn bouncer(&self) -> (Process, String) {
        let (address, sockets) = (free_address(), self.folder().display());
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

/// Gives a folder and its files to the user that the servers run as.
fn give_away(folder: &Path) {
    if geteuid().is_root() {
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        files.chain([folder.into()]).for_each(|file| chown(file, Some(NOBODY), None).unwrap());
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

/// A server with the password `hush`, and a second port for TLS with [`Certificates`].
#[derive(Debug)]
pub struct Redis {
    /// The server's process.
    pub process: Process,
    /// Where it listens without TLS.
    pub address: SocketAddr,
    /// Where it listens with TLS.
    pub secure: SocketAddr,
    /// Where its certificates are.
    pub folder: TempDir,
}

impl Redis {
    /// Starts one.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts one with these lines of settings.
    pub fn start_with(settings: &str) -> Self {
        let (address, secure, folder) = (free_address(), free_address(), TempDir::new().unwrap());
        Certificates::write(folder.path());
        let usual = "masterauth hush\nrepl-diskless-sync-delay 0\ntls-auth-clients no";
        fs::write(folder.path().join("redis.conf"), format!("{usual}\n{settings}\n")).unwrap();
        Self { process: Self::launch(address, secure, folder.path()), address, secure, folder }
    }

    fn launch(address: SocketAddr, secure: SocketAddr, folder: &Path) -> Process {
        let args = format!(
            "redis.conf --bind 127.0.0.1 --port {} --requirepass hush --tls-port {} \
             --tls-cert-file server.crt --tls-key-file server.key --save",
            address.port(),
            secure.port()
        );
        let mut server = Command::new("redis-server");
        let process = Process::spawn(server.current_dir(folder).args(args.split(' ')).arg(""));
        process.wait_for("Ready to accept connections");
        process
    }

    /// A URL without TLS.
    pub fn url(&self) -> String {
        Self::url_at(self.address)
    }

    /// The same by way of another address.
    pub fn url_at(address: SocketAddr) -> String {
        format!("redis://:hush@{address}")
    }

    /// Makes it a replica, and waits until it has caught up.
    pub fn follow(&self, primary: &Self) {
        self.command(&format!("REPLICAOF 127.0.0.1 {}", primary.address.port()));
        eventually("it follows", || self.command("INFO replication").contains("link_status:up"));
    }

    /// Runs one command on a connection of its own.
    #[track_caller]
    pub fn command(&self, words: &str) -> String {
        let mut cli = Command::new("redis-cli");
        cli.env("REDISCLI_AUTH", "hush").args(["-p", &self.address.port().to_string()]);
        succeed(cli.args(words.split(' '))).trim().to_owned()
    }

    /// Kills it, runs `meanwhile`, and starts it again.
    pub fn crash(&mut self, meanwhile: impl FnOnce()) {
        self.process.signal(Signal::KILL);
        self.process.exit();
        meanwhile();
        self.process = Self::launch(self.address, self.secure, self.folder.path());
    }
}
