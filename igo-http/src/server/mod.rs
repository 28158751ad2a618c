//! A listener, and the tasks that serve its connections.

mod accept;
mod kernel;
mod task;

use std::{net::SocketAddr, sync::Arc};

use igo_core::{Context, Handle, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::accept::Acceptor;
use crate::{
    HttpService,
    connection::{Connection, Drain, ServerState},
    settings::Settings,
};

/// Starts the task of one connection. It hides the service's type from everything else.
type Launch = Box<dyn Fn(Arc<Connection>) + Send>;

pub(crate) struct Server {
    pub(crate) state: Arc<ServerState>,
    launch: Mutex<Option<Launch>>,
    acceptor: Arc<Mutex<Option<Acceptor>>>,
}

impl Server {
    pub(crate) fn new(app: Handle, settings: Settings, service: impl HttpService) -> Self {
        let launch = move |connection| task::spawn(connection, service.clone());
        Self {
            state: ServerState::new(app, settings),
            launch: Mutex::new(Some(Box::new(launch))),
            acceptor: Arc::default(),
        }
    }

    pub(crate) fn listen(&self, cx: &Context) -> Result<SocketAddr> {
        let state = &self.state;
        let listener = cx.listen(&state.settings.host, state.settings.port)?;
        let address = listener.socket().local_addr()?;
        let launch = self.launch.lock().take().expect("a plugin starts once");
        *self.acceptor.lock() = Some(Acceptor::new(state, listener, launch)?);
        let accepting = accept::run(state.clone(), self.acceptor.clone());
        tokio::spawn(state.draining.clone().run_until_cancelled_owned(accepting));
        tokio::spawn(state.cut.clone().run_until_cancelled_owned(state.clone().enforce_limits()));
        Ok(address)
    }

    /// The drain that the settings ask for, beginning now, within the time of the step `cx`.
    pub(crate) fn drain_within(&self, cx: &Context) -> Drain {
        let grace = self.state.settings.idle_grace;
        Drain::new(Instant::now(), cx.deadline()).waiting(grace, cx.linger())
    }

    /// Begins the drain, unless one has begun, and resolves once the listener is closed.
    pub(crate) async fn stop_accepting(&self, drain: Drain) {
        self.state.begin_drain(drain);
        let acceptor = self.acceptor.lock().take();
        if let Some(acceptor) = acceptor {
            acceptor.close(&self.state).await;
        }
    }

    /// Closes the listener and every connection at once, and tells how many connections there were.
    pub(crate) fn cut(&self) -> usize {
        *self.acceptor.lock() = None;
        self.state.cut()
    }
}
