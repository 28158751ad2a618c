//! An app in this process, driven from a test that blocks.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Bytes, extract::State, routing::any};
use igo_core::{App, Config, Event, Handle, Report, Result, StartError};
use igo_http::Http;
use igo_tests::{Certificates, PATIENCE, TLS_HOST, eventually};
use tokio::{runtime::Runtime, sync::Semaphore, time::timeout};

pub(crate) struct Embedded<S> {
    pub(crate) app: Handle,
    pub(crate) state: S,
    pub(crate) runtime: Runtime,
}

/// Settings under which a stalled machine runs no test out of time.
pub(crate) fn settings() -> Config {
    Config::default().set("http.port", 0).set("shutdown.timeout", "50s")
}

/// The same with TLS, which the clients of the rig then speak by themselves.
pub(crate) fn secure_settings() -> Config {
    let file = |name| Certificates::shared().join(name).display().to_string();
    let config = settings().set("http.host", TLS_HOST);
    config.set("http.tls.cert", file("server.crt")).set("http.tls.key", file("server.key"))
}

impl<S> Embedded<S> {
    pub(crate) fn try_start(
        config: Config,
        assemble: impl AsyncFnOnce(&mut App) -> Result<S>,
    ) -> Result<Self, StartError> {
        let runtime = Runtime::new().unwrap();
        let (app, state) = runtime.block_on(App::start(config, assemble))?;
        Ok(Self { app, state, runtime })
    }

    #[track_caller]
    pub(crate) fn run<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { timeout(PATIENCE, future).await }).expect("it hangs")
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.app.local_addr("http").or(self.app.local_addr("http_internal")).unwrap()
    }

    /// Begins a shutdown, and waits until every plugin has stopped taking work.
    pub(crate) fn drain(&self) {
        self.app.request_shutdown("the test");
        let mut events = self.app.events();
        self.run(async {
            while !matches!(events.next().await, Some((_, Event::Draining { .. }))) {}
        });
    }

    /// Waits until the shutdown has been waiting for more than `time`, and gives what it then says
    /// that it waits for.
    #[track_caller]
    pub(crate) fn still_waiting_after(&self, time: Duration) -> String {
        let mut events = self.app.events();
        self.run(async {
            loop {
                if let (at, Event::Waiting { blockers, .. }) =
                    events.next().await.expect("it ended")
                    && at > time
                {
                    return blockers.oldest.iter().map(|item| format!("{item}\n")).collect();
                }
            }
        })
    }

    #[track_caller]
    pub(crate) fn gauge(&self, name: &str) -> f64 {
        let mut gauges = self.app.gauges().into_iter().flat_map(|(_, gauges)| gauges);
        gauges.find(|gauge| gauge.name == name).unwrap().value
    }

    pub(crate) fn report(&self) -> Report {
        self.run(self.app.shutdown())
    }

    #[track_caller]
    pub(crate) fn expect_clean(&self) {
        assert_eq!(self.report().failures, []);
    }
}

/// Holds handlers until the test lets them go, and records what they did.
#[derive(Clone)]
pub(crate) struct Gate {
    open: Arc<Semaphore>,
    marks: Arc<Mutex<Vec<&'static str>>>,
}

impl Gate {
    pub(crate) async fn pass(&self) {
        struct Dropped<'a>(&'a Gate);
        impl Drop for Dropped<'_> {
            fn drop(&mut self) {
                self.0.mark("dropped");
            }
        }

        let dropped = Dropped(self);
        self.mark("entered");
        self.open.acquire().await.unwrap().forget();
        std::mem::forget(dropped);
        self.mark("passed");
    }

    pub(crate) fn release(&self) {
        self.open.add_permits(1);
    }

    pub(crate) fn mark(&self, mark: &'static str) {
        self.marks.lock().unwrap().push(mark);
    }

    pub(crate) fn marks(&self) -> Vec<&'static str> {
        self.marks.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, mark: &str, times: usize) {
        eventually(mark, || self.marks().iter().filter(|it| **it == mark).count() >= times);
    }
}

/// How long a drain waits for a peer that has nothing in flight.
pub(crate) const LINGER: Duration = Duration::from_secs(2);
pub(crate) const BIG: usize = 8 << 20;

/// Serves `/hello`, `/held`, `/count`, `/big` and the routes that `more` adds. The hook marks `hook`.
pub(crate) fn serve_with(
    config: Config,
    more: impl FnOnce(&mut App, Router<Gate>) -> Router<Gate>,
) -> Embedded<Gate> {
    let gate = Gate { open: Arc::new(Semaphore::new(0)), marks: Arc::default() };
    let routes = Router::new()
        .route("/hello", any(async || "hello"))
        .route("/held", any(async |State(gate): State<Gate>| gate.pass().await))
        .route("/count", any(async |body: Bytes| body.len().to_string()))
        .route("/big", any(async || "x".repeat(BIG)));
    let assemble = async |app: &mut App| {
        let routes = more(app, routes).with_state(gate.clone());
        match app.config().entries().contains_key("http.servers.internal.port") {
            true => Http::serve_named(app, "internal", routes)?,
            false => Http::serve(app, routes)?,
        }
        app.on_shutdown(gate.clone(), async |gate| {
            gate.mark("hook");
            Ok(())
        });
        Ok(gate)
    };
    Embedded::try_start(config, assemble).unwrap()
}

pub(crate) fn serve(config: Config) -> Embedded<Gate> {
    serve_with(config, |_, routes| routes)
}
