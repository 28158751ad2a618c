//! Sends panics to the log.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    panic::{self, PanicHookInfo},
    ptr,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Instant,
};

use super::{FLUSH, flush};

type Hook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

/// Set when `App::run` or `App::exec` returns. From then on nothing flushes the log.
static LOG_IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Installs a panic hook that logs the panic, and then calls the program's own hook if it has one.
///
/// Rust's default hook is called only once the log is closed. It writes to standard error directly,
/// which may block and is not JSON.
pub(super) fn install_hook() {
    let previous = take_hook();
    // Rust cannot be asked whether a hook is set. But taking one leaves the default behind, so the
    // previous hook was the default if a second call returns the same.
    let is_default = ptr::eq(&*previous, &*take_hook());
    panic::set_hook(Box::new(move |panic| {
        let is_closed = LOG_IS_CLOSED.load(Ordering::Acquire);
        if !is_closed {
            log(panic);
        }
        if is_closed || !is_default {
            previous(panic);
        }
    }));
}

/// Sends later panics to standard error directly, since nothing would flush them from the log.
pub(in crate::process) fn close() {
    LOG_IS_CLOSED.store(true, Ordering::Release);
}

/// Two copies of this code could return the default hook with two different vtables.
#[inline(never)]
fn take_hook() -> Hook {
    panic::take_hook()
}

fn log(panic: &PanicHookInfo<'_>) {
    let backtrace = Backtrace::capture();
    let backtrace = match backtrace.status() {
        BacktraceStatus::Captured => Some(format!("\n{backtrace}")),
        _ => None,
    };
    tracing::error!(
        target: "igo",
        thread = thread::current().name(),
        location = panic.location().map(tracing::field::display),
        backtrace = backtrace.map(tracing::field::display),
        "panic: {}", panic.payload_as_str().unwrap_or("no message")
    );
    if cfg!(panic = "abort") {
        flush(Instant::now() + FLUSH);
    }
}
