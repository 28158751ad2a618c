//! Turns the panic of a service into a failed shutdown. A replica without one of its services would
//! otherwise go on looking healthy.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
};

use futures_util::FutureExt;
use igo_core::{Handle, Result, anyhow::bail};

pub(super) struct Supervisor {
    app: Handle,
    /// The name of the first service that has panicked.
    fallen: Arc<OnceLock<&'static str>>,
}

impl Supervisor {
    pub(super) fn new(app: Handle) -> Self {
        Self { app, fallen: Arc::default() }
    }

    /// Runs `service`, and shuts the app down if it panics. No service returns before the drain.
    pub(super) fn watch<F: Future<Output = ()>>(
        &self,
        name: &'static str,
        service: F,
    ) -> impl Future<Output = ()> + use<F> {
        let app = self.app.clone();
        let fallen = self.fallen.clone();
        async move {
            // The panic hook has logged the message.
            if AssertUnwindSafe(service).catch_unwind().await.is_err() {
                fallen.get_or_init(|| name);
                app.request_shutdown(format!("the job queue's {name} has panicked"));
            }
        }
    }

    pub(super) fn verdict(&self) -> Result {
        match self.fallen.get() {
            Some(name) => bail!("its {name} has panicked"),
            None => Ok(()),
        }
    }
}
