//! The new process of a reload, as the old one sees it.

use std::{
    env,
    io::{self, ErrorKind, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::{self, Child, Command, ExitStatus},
    time::Duration,
};

use anyhow::Context;
use command_fds::CommandFdExt;
use rustix::process::{Pid, Signal, kill_process};

use super::{HANDOVER, location::Location};
use crate::{Result, listeners::Listeners};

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
        let mut message = format!("{} from:{}", theirs.as_raw_fd(), process::id());
        let indirect = for_systemd && std::path::Path::new(SHELL).exists();
        let mut command = if indirect {
            let mut shell = Command::new(SHELL);
            shell.args(["-c", WRAPPER_SCRIPT, "sh"]).arg(&at.program);
            shell.stdin(OwnedFd::from(theirs.try_clone()?));
            shell
        } else {
            message.insert_str(0, &format!("{} ", process::id()));
            Command::new(&at.program)
        };

        let mut descriptors = vec![theirs.into()];
        for (name, listening) in listeners.live() {
            let socket = listening.socket.try_clone()?;
            let mark = if listening.activated { "!" } else { "" };
            message += &format!(" {name}={}{mark}", socket.as_raw_fd());
            descriptors.push(socket.into());
        }
        command.args(env::args_os().skip(1)).env(HANDOVER, message).preserved_fds(descriptors);
        command.env_remove("LISTEN_PID").env_remove("LISTEN_FDS").env_remove("LISTEN_FDNAMES");
        if let Some(folder) = &at.folder {
            command.current_dir(folder).env("PWD", folder);
        }
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot start {}", at.program.display()))?;
        // The command holds the other end of the channel, which must close with the new process.
        drop(command);

        let pid = Pid::from_child(&child);
        let mut new = Self { pid, child: Some(child), channel, line: Vec::new(), signalled: false };
        if indirect {
            new.channel.set_read_timeout(Some(PID_TIMEOUT))?;
            let named = new.read_line().ok().flatten().and_then(|line| line.parse().ok());
            let named = named.and_then(Pid::from_raw).context("the shell started no process");
            new.pid = named.inspect_err(|_| new.signal(Signal::KILL))?;
        }
        new.channel.set_nonblocking(true)?;
        Ok(new)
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
        Ok(Some(String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned()))
    }

    /// Lets the new process start its workers and take requests.
    pub(super) fn go_ahead(&mut self) -> io::Result<()> {
        self.channel.write_all(b"\n")
    }

    /// Tells the new process that this one has handed over, and will not wait for it.
    pub(super) fn confirm(&mut self) {
        let _already_gone = self.channel.write_all(b"\n");
        self.release();
    }

    /// Tells the new process that the listeners are now its own to close.
    pub(super) fn release(&self) {
        let _already_gone = self.channel.shutdown(Shutdown::Write);
    }

    /// Kills the wrapper shell, if there is one, which makes the new process a child of systemd.
    pub(super) fn orphan(&mut self) {
        if let Some(mut shell) = self.child.take_if(|child| Pid::from_child(child) != self.pid) {
            let _already_gone = shell.kill().and_then(|()| shell.wait());
        }
    }

    /// How the new process ended, once it has.
    pub(super) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().ok()?
    }

    /// Sends SIGTERM, once.
    pub(super) fn stop(&mut self) {
        if !std::mem::replace(&mut self.signalled, true) {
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
            let _already_gone = kill_process(self.pid, signal);
        }
    }
}
