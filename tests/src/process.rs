//! A child process and its log.

use std::{
    io::{self, BufRead, BufReader},
    net::SocketAddr,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use crate::{PATIENCE, eventually};

/// A child in a process group of its own, which is killed when this is dropped.
#[derive(Debug)]
pub struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Process {
    /// Starts `command`, with both of its outputs going to [`log`](Self::log).
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let (pipe, writer) = io::pipe().unwrap();
        command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.process_group(0).spawn();
        let child = child.unwrap_or_else(|error| panic!("{command:?}: {error}; use tests/run"));
        // The command's copies of the pipe would keep it open.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let log = Arc::<Mutex<String>>::default();
        let written = log.clone();
        let reader = thread::spawn(move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                *written.lock().unwrap() += &format!("{}\n", String::from_utf8_lossy(&line));
            }
        });
        Self { child, log, reader }
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Signals the process alone.
    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until every thread has stopped.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap();
    }

    /// Signals its whole group, as a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(self.pid(), signal).unwrap();
    }

    /// Everything written so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits until `text` is in the log, and gives the rest of its line.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_for_nth(text, 0)
    }

    /// The same for a later occurrence, counting from 0.
    #[track_caller]
    pub fn wait_for_nth(&self, text: &str, index: usize) -> String {
        let began = Instant::now();
        loop {
            // In this order, a log that has ended is complete.
            let has_ended = self.reader.is_finished();
            let log = self.log();
            if let Some((at, _)) = log.match_indices(text).nth(index) {
                return log[at + text.len()..].lines().next().unwrap_or_default().to_owned();
            }
            assert!(!has_ended && began.elapsed() < PATIENCE, "no {text:?} in the log:\n{log}");
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// The address that follows `text` in the log.
    #[track_caller]
    pub fn address_after(&self, text: &str) -> SocketAddr {
        self.wait_for(text).split('"').next().unwrap().parse().unwrap()
    }

    /// Waits for the process to end, but not for others that write to its log.
    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        let began = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return status;
            }
            assert!(began.elapsed() < PATIENCE, "it did not exit:\n{}", self.log());
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// Waits for the end of the process and of its log, checks the exit code, and gives the log.
    #[track_caller]
    pub fn expect_exit(&mut self, code: i32) -> String {
        let status = self.exit();
        eventually("the log ends", || self.reader.is_finished());
        assert_eq!(status.code(), Some(code), "{status}:\n{}", self.log());
        self.log()
    }

    /// Sends SIGTERM, expects exit code 0, and gives the log.
    #[track_caller]
    pub fn stop(&mut self) -> String {
        self.signal(Signal::TERM);
        self.expect_exit(0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let is_running = matches!(self.child.try_wait(), Ok(None));
        let log_has_writers = !self.reader.is_finished();
        if is_running || log_has_writers {
            // The group may have ended in the meantime.
            let _ = kill_process_group(self.pid(), Signal::KILL);
        }
        self.child.wait().unwrap();
    }
}

/// Runs `command` to its end, however long that takes, and gives its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}; use tests/run"));
    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}
