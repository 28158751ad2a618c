//! What is to happen once a transaction has committed.

use std::fmt;

type Hook = Box<dyn FnOnce() + Send + Sync>;

/// Dropping this drops the hooks without calling them.
#[derive(Default)]
pub(crate) struct CommitHooks {
    hooks: Vec<Hook>,
}

impl CommitHooks {
    pub(crate) fn add(&mut self, hook: impl FnOnce() + Send + Sync + 'static) {
        self.hooks.push(Box::new(hook));
    }

    pub(crate) fn call(self) {
        for hook in self.hooks {
            hook();
        }
    }
}

impl fmt::Debug for CommitHooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} hook(s)", self.hooks.len())
    }
}
