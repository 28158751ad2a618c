//! A listener, and the tasks that serve its connections.

mod accept;
mod http1;
mod http2;
mod router;
mod task;

use std::{any::Any, mem, net::SocketAddr, sync::Arc};

use axum::Router;
use igo_core::{Context, Handle, Result};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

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

    /// Opens the port, and starts the server's tasks. It accepts once the app is ready.
    pub(crate) fn listen(&self, cx: &Context) -> Result<SocketAddr> {
        let state = &self.state;
        let listener = cx.listen(&state.settings.host, state.settings.port)?;
        let address = listener.socket().local_addr()?;
        let ready = listener.ready();
        let prepare = self.prepare.lock().take().expect("a plugin starts once");
        *self.acceptor.lock() = Some(Acceptor::new(state, listener, prepare())?);

        let accepting = accept::run(state.clone(), self.acceptor.clone());
        spawn_until(&state.draining, async move {
            ready.await;
            accepting.await;
        });
        spawn_until(&state.cut, state.clone().enforce_limits());
        if let Some(tls) = &state.tls {
            spawn_until(&state.cut, tls.watch_files());
        }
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

fn spawn_until(end: &CancellationToken, task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(end.clone().run_until_cancelled_owned(task));
}

/// A `Router` gets the preparation that only its own type allows.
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
