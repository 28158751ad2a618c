//! A listener, and the tasks that serve its connections.

mod accept;
mod http1;
mod http2;
mod router;
mod task;

use std::{any::Any, mem, net::SocketAddr, sync::Arc};

use axum::Router;
use futures_util::FutureExt;
use igo_core::{Context, Handle, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::accept::Acceptor;
use crate::{
    HttpService,
    connection::{Connection, Drain, ServerState},
    exchange::Observer,
    settings::Settings,
    tls::Tls,
};

/// Starts the task of one connection. It hides the service's type from everything else.
type Launch = Box<dyn Fn(Arc<Connection>) + Send>;

pub(crate) struct Server {
    pub(crate) state: Arc<ServerState>,
    /// Called when the plugin starts, by which time every tracing layer has been added.
    prepare: Mutex<Option<Box<dyn FnOnce() -> Launch + Send>>>,
    acceptor: Arc<Mutex<Option<Acceptor>>>,
}

impl Server {
    pub(crate) fn new(
        app: Handle,
        settings: Settings,
        service: impl HttpService,
        observer: Option<Observer>,
        tls: Option<Tls>,
    ) -> Self {
        Self {
            state: ServerState::new(app, settings, tls),
            prepare: Mutex::new(Some(Box::new(move || launcher(service, observer)))),
            acceptor: Arc::default(),
        }
    }

    pub(crate) fn listen(&self, cx: &Context) -> Result<SocketAddr> {
        let state = &self.state;
        let listener = cx.listen(&state.settings.host, state.settings.port)?;
        let address = listener.socket().local_addr()?;
        let launch = self.prepare.lock().take().expect("a plugin starts once")();
        let ready = listener.ready();
        *self.acceptor.lock() = Some(Acceptor::new(state, listener, launch)?);
        let accepting = accept::run(state.clone(), self.acceptor.clone());
        let accepting = ready.then(|()| accepting);
        if let Some(tls) = &state.tls {
            tokio::spawn(state.cut.clone().run_until_cancelled_owned(tls.watch_files()));
        }
        tokio::spawn(state.draining.clone().run_until_cancelled_owned(accepting));
        tokio::spawn(state.cut.clone().run_until_cancelled_owned(state.clone().enforce_limits()));
        Ok(address)
    }

    /// Returns a drain that begins now, follows the settings and ends by the deadline of `cx`.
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

    /// Closes the listener and every connection at once. Returns how many connections there were.
    pub(crate) fn cut(&self) -> usize {
        *self.acceptor.lock() = None;
        self.state.cut()
    }
}

fn launcher(mut service: impl HttpService, observer: Option<Observer>) -> Launch {
    let observer = observer.and_then(Observer::start);
    let Some(router) = (&mut service as &mut dyn Any).downcast_mut::<Router>() else {
        return spawner(service, observer);
    };
    let records_routes = observer.as_ref().is_some_and(|observer| observer.wants_routes());
    spawner(router::prepare(mem::take(router), records_routes), observer)
}

fn spawner(service: impl HttpService, observer: Option<Arc<Observer>>) -> Launch {
    Box::new(move |connection| task::spawn(connection, service.clone(), observer.clone()))
}
