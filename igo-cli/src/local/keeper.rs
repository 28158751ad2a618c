//! The keeper: a process that runs one local server, and stops it when its last user has exited.

use std::{
    env,
    fs::{self, File},
    io,
    path::Path,
    process::{Child, Command},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{
    POLL,
    install::Install,
    server::{Server, create_socket_home},
};

#[derive(Args)]
pub(crate) struct Keeper {
    pub(super) server: Server,
    #[command(flatten)]
    pub(super) install: Install,
}

impl Keeper {
    /// Starts the keeper process. `lock` becomes its standard input, which the server inherits, so
    /// the lock is held until both have exited.
    pub(super) fn spawn(&self, lock: File, log: File) -> io::Result<Child> {
        Command::new(env::current_exe()?)
            .args(["__keeper", self.server.name()])
            .args([&self.install.program, &self.install.folder])
            .args(self.install.throwaway.then_some("--throwaway"))
            .current_dir("/")
            .stdin(lock)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    }

    pub(crate) fn run(self) -> Result<()> {
        // Start a new session so that Ctrl-C does not reach the server, which the app needs while
        // it drains.
        rustix::process::setsid()?;
        let told_to_stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, told_to_stop.clone())?;
        }
        let users = File::open(self.install.folder.join("users.lock"))?;
        let home = create_socket_home(&self.install.folder)?;
        let outcome = self.serve(&home.join("run"), &users, &told_to_stop);
        let _already_gone = fs::remove_dir_all(home);
        outcome.inspect(|()| self.discard())
    }

    fn serve(&self, sockets: &Path, users: &File, told_to_stop: &AtomicBool) -> Result<()> {
        fs::create_dir(sockets)?;
        let mut server = self.server.start(&self.install, sockets)?;
        let announcement = self.install.folder.join("sockets");
        let mut watch = || {
            let mut up = false;
            // Once the keeper holds this lock, a new user waits for it to exit and then starts a
            // new server.
            while !told_to_stop.load(Ordering::Relaxed) && users.try_lock().is_err() {
                if let Some(status) = server.try_wait()? {
                    bail!("{} ended with {status}", self.server.title());
                }
                if !up && self.server.is_ready(&self.install.folder, sockets, &server) {
                    up = true;
                    fs::write(&announcement, sockets.to_str().context("/tmp is not UTF-8")?)?;
                }
                thread::sleep(if up { 5 * POLL } else { POLL });
            }
            Ok(())
        };
        let outcome = watch();

        let _never_written = fs::remove_file(announcement);
        if server.try_wait()?.is_none() {
            // On SIGINT, both PostgreSQL and Redis save their data, disconnect their clients and
            // exit.
            kill_process(Pid::from_child(&server), Signal::INT)?;
            server.wait()?;
        }
        outcome
    }

    pub(super) fn discard(&self) {
        if self.install.throwaway {
            let _already_gone = fs::remove_dir_all(&self.install.folder);
        }
    }
}
