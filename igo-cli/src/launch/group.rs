//! Child processes that are killed, along with their descendants, when this process ends.

use std::{
    fs, io,
    ops::{Deref, DerefMut},
    os::unix::process::CommandExt,
    process::{Child, Command},
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use parking_lot::Mutex;
use rustix::process::{
    Pid, Signal, WaitOptions, getpgid, kill_process, kill_process_group, waitpid,
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    flag,
    iterator::Signals,
    low_level::emulate_default_handler,
};

static RUNNING: Mutex<Running> = Mutex::new(Running { groups: Vec::new() });
/// While this is set, a signal terminates this process immediately, so that no signal is lost just
/// before an `exec`.
static IDLE: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// Receives each signal, if the command has called `handle_signals`.
static HANDLER: OnceLock<Box<dyn Fn(i32) + Send + Sync>> = OnceLock::new();
static WATCHING: LazyLock<io::Result<()>> = LazyLock::new(watch_signals);

/// From now on, a signal kills the running groups and is passed to `handler` instead of terminating
/// this process. After a signal, no new group can be started.
pub(crate) fn handle_signals(handler: impl Fn(i32) + Send + Sync + 'static) -> io::Result<()> {
    HANDLER.get_or_init(|| Box::new(handler));
    IDLE.store(false, SeqCst);
    WATCHING.as_ref().map_err(io::Error::kind)?;
    Ok(())
}

/// Whether a signal has told this process to stop.
pub(crate) fn is_stopping() -> bool {
    CAUGHT.load(SeqCst) != 0
}

/// A child process in its own process group. The group is killed when this value is dropped, and
/// when a signal terminates this process.
pub(crate) struct Group {
    leader: Child,
}

struct Running {
    groups: Vec<KillTarget>,
}

struct KillTarget {
    leader: Pid,
    /// Set if this process adopts orphans. It lists the child processes that existed before the
    /// group, which do not belong to it and must not be killed.
    spared: Option<Vec<Pid>>,
}

impl Group {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        Self::spawn_sparing(command, None)
    }

    /// Like `spawn`, but also tracks and kills descendants that leave the group, as a daemon does.
    pub(crate) fn spawn_adopting(command: &mut Command) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Self::spawn_sparing(command, Some(children()))
    }

    fn spawn_sparing(command: &mut Command, spared: Option<Vec<Pid>>) -> io::Result<Self> {
        WATCHING.as_ref().map_err(io::Error::kind)?;
        let mut running = RUNNING.lock();
        if HANDLER.get().is_some() && is_stopping() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        IDLE.store(false, SeqCst);
        let spawned = command.process_group(0).spawn();
        let leader = spawned.inspect_err(|_| running.become_idle_if_empty())?;
        running.groups.push(KillTarget { leader: Pid::from_child(&leader), spared });
        Ok(Self { leader })
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.leader)
    }

    /// Returns the descendants that are still running although their parent has exited. Call it
    /// only after the leader has been waited for.
    pub(crate) fn orphans(&self) -> Vec<Pid> {
        let running = RUNNING.lock();
        let own = running.groups.iter().filter(|group| group.leader == self.pid());
        let mut orphans: Vec<_> = own.flat_map(|group| running.adopted(group)).collect();
        orphans.retain(|pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)));
        orphans
    }
}

impl Running {
    /// The orphans that may have come from `group`: all that cannot be told to be another's.
    fn adopted(&self, group: &KillTarget) -> Vec<Pid> {
        let Some(spared) = &group.spared else { return Vec::new() };
        let is_in_another_group = |pid: Pid| {
            let leader = getpgid(Some(pid)).ok().filter(|leader| *leader != group.leader);
            self.groups.iter().any(|other| Some(other.leader) == leader)
        };
        let mut adopted = children();
        adopted.retain(|pid| !spared.contains(pid) && !is_in_another_group(*pid));
        adopted
    }

    fn become_idle_if_empty(&self) {
        if self.groups.is_empty() {
            become_idle();
        }
    }

    fn kill(&self, group: &KillTarget) {
        // These fail only if the group is gone already.
        let _ = kill_process_group(group.leader, Signal::KILL);
        let _ = waitpid(Some(group.leader), WaitOptions::empty());
        // When a process dies, this process adopts its children, so repeat until none is left.
        while let Some(pid) = self.adopted(group).pop() {
            if kill_process(pid, Signal::KILL).is_err()
                || waitpid(Some(pid), WaitOptions::empty()).is_err()
            {
                break;
            }
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let mut running = RUNNING.lock();
        if let Some(index) = running.groups.iter().position(|group| group.leader == self.pid()) {
            let group = running.groups.remove(index);
            running.kill(&group);
        }
        running.become_idle_if_empty();
    }
}

fn become_idle() {
    if HANDLER.get().is_some() {
        return;
    }
    IDLE.store(true, SeqCst);
    let caught = CAUGHT.load(SeqCst);
    if caught != 0 {
        // This fails only for a signal that is unknown.
        let _ = emulate_default_handler(caught as i32);
    }
}

fn watch_signals() -> io::Result<()> {
    let mut fatal = vec![SIGINT, SIGTERM, SIGQUIT];
    // Under nohup SIGHUP is ignored. Installing a handler would undo that for the app that this
    // process later starts with `exec`.
    if !is_ignored(SIGHUP) {
        fatal.push(SIGHUP);
    }
    for &signal in &fatal {
        flag::register_usize(signal, CAUGHT.clone(), signal as usize)?;
        flag::register_conditional_default(signal, IDLE.clone())?;
    }
    let mut signals = Signals::new(fatal)?;
    thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            let running = RUNNING.lock();
            if let Some(handler) = HANDLER.get() {
                handler(signal);
            }
            for group in &running.groups {
                running.kill(group);
            }
            become_idle();
        }
    })?;
    Ok(())
}

fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// Returns this process's child processes. The list is empty on a system without `/proc`.
fn children() -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter(|pid| parent_of(*pid) == Some(std::process::id())).collect()
}

fn parent_of(pid: Pid) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // `PID (NAME) STATE PARENT …`, where the name may hold anything.
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.split(' ').nth(1)?.parse().ok()
}

impl Deref for Group {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.leader
    }
}

impl DerefMut for Group {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.leader
    }
}
