//! The app's two hooks, of which at most one runs.

use std::mem;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::{
    Result,
    isolation::{Step, Steps},
};

type Hook<Argument> = Box<dyn FnOnce(Argument) -> BoxFuture<'static, Result> + Send>;

#[derive(Default)]
pub(crate) struct Hooks(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    on_shutdown: Option<Hook<()>>,
    on_crash: Option<Hook<String>>,
    /// `on_crash`, which has been running since the crash.
    started: Option<Step>,
}

impl Hooks {
    /// Returns `false` if the hook is already set.
    pub(crate) fn set_on_shutdown(&self, hook: Hook<()>) -> bool {
        set_once(&mut self.0.lock().on_shutdown, hook)
    }

    /// Returns `false` if the hook is already set.
    pub(crate) fn set_on_crash(&self, hook: Hook<String>) -> bool {
        set_once(&mut self.0.lock().on_crash, hook)
    }

    pub(super) fn start_on_crash(&self, steps: &Steps, message: String) {
        let mut slots = self.0.lock();
        if let Some(hook) = slots.on_crash.take() {
            slots.started = Some(steps.spawn("on_crash", "hook", async { hook(message).await }));
        }
    }

    pub(crate) fn take_started_on_crash(&self) -> Option<Step> {
        self.0.lock().started.take()
    }

    pub(crate) fn take_on_shutdown(&self) -> Option<Hook<()>> {
        self.0.lock().on_shutdown.take()
    }

    pub(super) fn take(&self) -> impl Send + use<> {
        mem::take(&mut *self.0.lock())
    }
}

fn set_once<T>(slot: &mut Option<T>, value: T) -> bool {
    if slot.is_some() {
        return false;
    }
    *slot = Some(value);
    true
}
