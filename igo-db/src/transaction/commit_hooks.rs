//! What is to happen once a transaction has committed.

use std::{fmt, panic::AssertUnwindSafe};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

enum Hook {
    /// A plugin's, which returns at once.
    Call(Box<dyn FnOnce() + Send + Sync>),
    /// The app's. The lock only keeps a transaction `Sync`.
    Work(Mutex<BoxFuture<'static, ()>>),
}

/// Dropping this drops the hooks without running them.
#[derive(Default)]
pub(crate) struct CommitHooks {
    hooks: Vec<Hook>,
}

impl CommitHooks {
    pub(crate) fn add_call(&mut self, call: impl FnOnce() + Send + Sync + 'static) {
        self.hooks.push(Hook::Call(Box::new(call)));
    }

    pub(super) fn add_work(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        self.hooks.push(Hook::Work(Mutex::new(work.boxed())));
    }

    pub(super) fn has_work(&self) -> bool {
        self.hooks.iter().any(|hook| matches!(hook, Hook::Work(_)))
    }

    pub(super) fn len(&self) -> usize {
        self.hooks.len()
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.hooks.truncate(len);
    }

    pub(super) async fn run(self) {
        for hook in self.hooks {
            match hook {
                Hook::Call(call) => call(),
                Hook::Work(work) => {
                    // The panic hook has reported a panic, and the commit has still succeeded.
                    let _ = AssertUnwindSafe(work.into_inner()).catch_unwind().await;
                }
            }
        }
    }
}

impl fmt::Debug for CommitHooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} hook(s)", self.hooks.len())
    }
}
