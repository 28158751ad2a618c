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
        let mut keeper = Command::new(env::current_exe()?);
        keeper.args(["__keeper", self.server.name()]);
        keeper.args([&self.install.program, &self.install.folder]);
        if self.install.throwaway {
            keeper.arg("--throwaway");
        }
        keeper.current_dir("/").stdin(lock).stdout(log.try_clone()?).stderr(log).spawn()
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
        // The next keeper removes whatever is left.
        let _ = fs::remove_dir_all(home);
        outcome?;
        self.discard();
        Ok(())
    }

    fn serve(&self, sockets: &Path, users: &File, told_to_stop: &AtomicBool) -> Result<()> {
        fs::create_dir(sockets)?;
        let mut server = self.server.start(&self.install, sockets)?;
        let outcome = self.watch(&mut server, sockets, users, told_to_stop);

        // The file is absent if the server never became ready.
        let _ = fs::remove_file(self.install.folder.join("sockets"));
        if server.try_wait()?.is_none() {
            // On SIGINT, both PostgreSQL and Redis save their data, disconnect their clients and
            // exit.
            kill_process(Pid::from_child(&server), Signal::INT)?;
            server.wait()?;
        }
        outcome
    }

    /// Announces the server once it is ready, and returns when it is time to stop it.
    fn watch(
        &self,
        server: &mut Child,
        sockets: &Path,
        users: &File,
        told_to_stop: &AtomicBool,
    ) -> Result<()> {
        let mut is_up = false;
        // Once the keeper holds this lock, a new user waits for it to exit and then starts a
        // new server.
        while !told_to_stop.load(Ordering::Relaxed) && users.try_lock().is_err() {
            if let Some(status) = server.try_wait()? {
                bail!("{} ended with {status}", self.server.title());
            }
            if !is_up && self.server.is_ready(&self.install.folder, sockets, server) {
                is_up = true;
                let announcement = sockets.to_str().context("/tmp is not UTF-8")?;
                fs::write(self.install.folder.join("sockets"), announcement)?;
            }
            thread::sleep(if is_up { 5 * POLL } else { POLL });
        }
        Ok(())
    }

    pub(super) fn discard(&self) {
        if self.install.throwaway {
            // The command and its keeper both try this, so the folder may be gone.
            let _ = fs::remove_dir_all(&self.install.folder);
        }
    }
}
