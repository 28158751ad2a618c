//! The new process of a reload, as the old one sees it.

use std::{
    env,
    io::{self, ErrorKind, Read, Write},
    mem,
    net::Shutdown,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    process::{self, Child, Command, ExitStatus},
    time::Duration,
};

use anyhow::{Context, bail};
use command_fds::CommandFdExt;
use rustix::process::{Pid, Signal, kill_process};

use super::{
    handover::{HANDOVER, HandedListener, Handover},
    location::Location,
};
use crate::{Result, listener::Listeners};

/// A shell script that runs its arguments as a child process, and writes that child's pid to the
/// socket on its standard input.
///
/// When it stops a unit, systemd does not wait for a main process that was not its own child at the
/// time of `MAINPID`. So under systemd this shell is the new process's parent. Killing the shell
/// reparents the new process to systemd, while the old one keeps running to drain.
const WRAPPER_SCRIPT: &str = r#"
    trap : HUP INT TERM
    IGO_HANDOVER="$$ $IGO_HANDOVER" /bin/sh -c 'echo $$ >&0; exec "$@" </dev/null' sh "$@"
    exit
"#;
const SHELL: &str = "/bin/sh";
/// How long the wrapper shell may take to report the new process's pid.
const PID_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Successor {
    pid: Pid,
    /// The new process, or its wrapper shell until that is killed.
    child: Option<Child>,
    channel: UnixStream,
    /// The line that is being read from the channel.
    line: Vec<u8>,
    /// Whether SIGTERM has been sent. A released successor would exit at once on a second one.
    signalled: bool,
}

impl Successor {
    pub(super) fn start(at: &Location, listeners: &Listeners, for_systemd: bool) -> Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        let uses_shell = for_systemd && Path::new(SHELL).exists();
        let mut command = command(at, listeners, theirs, uses_shell)?;
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot start {}", at.program.display()))?;
        // The command holds the other end of the channel, which must close with the new process.
        drop(command);

        let pid = Pid::from_child(&child);
        let mut new = Self { pid, child: Some(child), channel, line: Vec::new(), signalled: false };
        if uses_shell {
            new.pid = new.read_pid_from_shell()?;
        }
        new.channel.set_nonblocking(true)?;
        Ok(new)
    }

    fn read_pid_from_shell(&mut self) -> Result<Pid> {
        self.channel.set_read_timeout(Some(PID_TIMEOUT))?;
        if let Ok(Some(line)) = self.read_line()
            && let Ok(number) = line.parse()
            && let Some(pid) = Pid::from_raw(number)
        {
            return Ok(pid);
        }
        self.signal(Signal::KILL);
        bail!("the shell started no process")
    }

    pub(super) fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Returns the next line if a whole one has arrived. An error means that the new process has
    /// exited or is stopping.
    pub(super) fn read_line(&mut self) -> io::Result<Option<String>> {
        loop {
            let mut byte = [0];
            match self.channel.read_exact(&mut byte) {
                Ok(()) if byte == *b"\n" => break,
                Ok(()) => self.line.extend(byte),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        let line = mem::take(&mut self.line);
        Ok(Some(String::from_utf8_lossy(&line).into_owned()))
    }

    /// Lets the new process start its workers and take requests.
    pub(super) fn go_ahead(&mut self) -> io::Result<()> {
        self.channel.write_all(b"\n")
    }

    /// Tells the new process that this one has handed over, and will not wait for it.
    pub(super) fn confirm(&mut self) {
        // This fails only if the new process is gone.
        let _ = self.channel.write_all(b"\n");
        self.release();
    }

    /// Tells the new process that the listeners are now its own to close.
    pub(super) fn release(&self) {
        // This fails only if the new process is gone.
        let _ = self.channel.shutdown(Shutdown::Write);
    }

    /// Kills the wrapper shell, if there is one, which makes the new process a child of systemd.
    pub(super) fn orphan(&mut self) {
        let is_shell = |child: &mut Child| Pid::from_child(child) != self.pid;
        if let Some(mut shell) = self.child.take_if(is_shell) {
            // This fails only if the shell is gone.
            let _ = shell.kill().and_then(|()| shell.wait());
        }
    }

    /// How the new process ended, once it has.
    pub(super) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().ok()?
    }

    /// Sends SIGTERM, once.
    pub(super) fn stop(&mut self) {
        if !self.signalled {
            self.signalled = true;
            self.signal(Signal::TERM);
        }
    }

    /// Sends `signal`, unless the process has ended, since its pid may have been reused.
    pub(super) fn signal(&mut self, signal: Signal) {
        let is_running = match self.child {
            Some(_) => self.exit_status().is_none(),
            None => self.read_line().is_ok(),
        };
        if is_running {
            // It may have ended just now.
            let _ = kill_process(self.pid, signal);
        }
    }
}

/// The command that starts the new process with `channel` and the listeners.
fn command(
    at: &Location,
    listeners: &Listeners,
    channel: UnixStream,
    uses_shell: bool,
) -> io::Result<Command> {
    let mut handover = Handover {
        channel: channel.as_raw_fd(),
        old_process: Some(process::id()),
        listeners: Vec::new(),
    };
    let mut descriptors = Vec::<OwnedFd>::new();
    for (name, listening) in listeners.live() {
        let socket = listening.socket.try_clone()?;
        let fd = socket.as_raw_fd();
        handover.listeners.push(HandedListener { name, fd, activated: listening.activated });
        descriptors.push(socket.into());
    }

    let mut command;
    if uses_shell {
        // The shell is the parent, and puts its own pid before the message.
        command = Command::new(SHELL);
        command.args(["-c", WRAPPER_SCRIPT, "sh"]).arg(&at.program);
        command.env(HANDOVER, handover.to_string());
        command.stdin(OwnedFd::from(channel.try_clone()?));
    } else {
        command = Command::new(&at.program);
        command.env(HANDOVER, format!("{} {handover}", process::id()));
    }
    descriptors.push(channel.into());
    command.args(env::args_os().skip(1)).preserved_fds(descriptors);
    command.env_remove("LISTEN_PID").env_remove("LISTEN_FDS").env_remove("LISTEN_FDNAMES");
    if let Some(folder) = &at.folder {
        command.current_dir(folder).env("PWD", folder);
    }
    Ok(command)
}
