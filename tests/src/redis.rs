//! A throwaway Redis server, which a test can crash and freeze.

use std::{fs, net::SocketAddr, path::Path, process::Command};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Certificates, Process, eventually, free_address, succeed};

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
        let address = free_address();
        let secure = free_address();
        let folder = TempDir::new().unwrap();
        Certificates::write(folder.path());
        let usual = "masterauth hush\nrepl-diskless-sync-delay 0\ntls-auth-clients no";
        fs::write(folder.path().join("redis.conf"), format!("{usual}\n{settings}\n")).unwrap();
        Self { process: Self::launch(address, secure, folder.path()), address, secure, folder }
    }

    fn launch(address: SocketAddr, secure: SocketAddr, folder: &Path) -> Process {
        let args = format!(
            "redis.conf --bind 127.0.0.1 --port {} --requirepass hush --tls-port {} \
             --tls-cert-file server.crt --tls-key-file server.key",
            address.port(),
            secure.port()
        );
        let mut server = Command::new("redis-server");
        server.current_dir(folder).args(args.split(' ')).args(["--save", ""]);
        let process = Process::spawn(&mut server);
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
