//! Makes SIGTERM and SIGINT end a script that runs as PID 1, as they end any other process.
//!
//! The kernel discards a signal for PID 1 unless there is a handler, and the handler cannot end the
//! process by raising the signal again. So ours exits with the code that a shell would report: 128
//! plus the signal's number.

#![allow(unsafe_code)]

use std::{mem, process, ptr};

use libc::{SIG_DFL, SIGINT, SIGTERM, c_int, sighandler_t};

pub(super) fn end_at_stop_signals() {
    for signal in [SIGTERM, SIGINT] {
        if process::id() == 1 && handler_of(signal) == SIG_DFL {
            // SAFETY: the handler calls only `sigaction` and `_exit`, which are async-signal-safe.
            unsafe { libc::signal(signal, our_handler()) };
        }
    }
}

extern "C" fn exit(signal: c_int) {
    // A script may install a handler of its own later, and tokio's then calls this one first.
    if handler_of(signal) == our_handler() {
        signal_hook::low_level::exit(128 + signal);
    }
}

fn our_handler() -> sighandler_t {
    exit as *const () as sighandler_t
}

fn handler_of(signal: c_int) -> sighandler_t {
    // SAFETY: all zeros are a valid `sigaction`. With no new action, the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut current);
        current.sa_sigaction
    }
}
