//! The server as a plugin.

use std::{fmt, mem};

use igo_core::{App, Context, Gauge, InFlight, Phase, Plugin, Result, async_trait};

use crate::{
    HttpService,
    exchange::Observer,
    observe,
    server::Server,
    settings::{Settings, TlsFiles},
    tls::Tls,
};

/// An HTTP server of the app: the plugin `http`, or a named one.
pub struct Http {
    name: String,
    server: Server,
}

impl Http {
    /// Serves `service` on `http.host` and `http.port`, with the health probes in front of it.
    /// Also calls [`observe`].
    ///
    /// The port is opened after assembly, and not at all in a script.
    /// [`Handle::local_addr("http")`](igo_core::Handle::local_addr) then has the address.
    pub fn serve(app: &mut App, service: impl HttpService) -> Result {
        observe(app)?;
        Self::add(app, None, Settings::read(app.config())?, service)
    }

    /// Serves `service` on an additional port, as the plugin `http_<name>`.
    ///
    /// Its settings are under `http.servers.<name>`. They must include a `port`. Every other
    /// setting except `tls` defaults to its value under `http`.
    ///
    /// ```
    /// use igo_core::{App, Config};
    /// use igo_http::{Http, axum::Router};
    ///
    /// # #[tokio::main] async fn main() -> igo_core::Result {
    /// let config = Config::default().set("http.servers.internal.port", 0);
    /// let assemble = async |app: &mut App| Http::serve_named(app, "internal", Router::new());
    /// let (app, ()) = App::start(config, assemble).await?;
    /// assert!(app.local_addr("http_internal").is_some());
    /// # Ok(()) }
    /// ```
    pub fn serve_named(app: &mut App, name: &str, service: impl HttpService) -> Result {
        // A script opens no port, so it does not need the `port` setting.
        if !app.mode().is_service() {
            return Ok(());
        }
        observe(app)?;
        let settings = Settings::read_named(app.config(), name)?;
        Self::add(app, Some(format!("http_{name}")), settings, service)
    }

    fn add(
        app: &mut App,
        name: Option<String>,
        settings: Settings,
        service: impl HttpService,
    ) -> Result {
        let observer = Observer::of(app, &settings, name.as_deref())?;
        let uses_tls = app.mode().is_service() && settings.tls != TlsFiles::default();
        let tls = if uses_tls { Some(Tls::open(app.config(), &settings)?) } else { None };
        let server = Server::new(app.handle(), settings, service, Some(observer), tls);
        app.add(Self { name: name.unwrap_or("http".into()), server });
        Ok(())
    }
}

#[async_trait]
impl Plugin for Http {
    fn name(&self) -> &str {
        &self.name
    }

    async fn start(&self, cx: &Context) -> Result {
        let address = self.server.listen(cx)?;
        let scheme = self.server.state.scheme();
        match self.name() {
            "http" => tracing::info!(target: "igo", "listening on {scheme}://{address}"),
            name => tracing::info!(target: "igo", "{name} on {scheme}://{address}"),
        }
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        let guard = CutOnDrop { server: &self.server, cx };
        if let Some(address) = cx.app().local_addr(self.name()) {
            let open = self.server.state.connections.len();
            cx.emit(
                Phase::ServerClosing,
                format_args!("closing {address}, {open} connection(s) open"),
            );
        }
        self.server.stop_accepting(self.server.drain_within(cx)).await;
        // This step has finished in time, so the connections stay for the drain.
        mem::forget(guard);
        Ok(())
    }

    async fn drain(&self, cx: &Context) -> Result {
        let _guard = CutOnDrop { server: &self.server, cx };
        self.server.state.drained().await;
        Ok(())
    }

    async fn close(&self, cx: &Context) -> Result {
        cut(&self.server, cx);
        Ok(())
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.server.state.in_flight()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let state = &self.server.state;
        let open = state.connections.len() as f64;
        let parked = state.parked() as f64;
        let cut = state.requests_cut() as f64;
        vec![
            Gauge::new("http_connections", "Open connections.", open),
            Gauge::new(
                "http_connections_parked",
                "Open connections whose buffers are freed.",
                parked,
            ),
            Gauge::new("http_requests_cut", "Requests that the shutdown cut.", cut),
        ]
    }
}

/// Cuts the remaining connections, and reports it if there were any.
fn cut(server: &Server, cx: &Context) {
    let connections = server.cut();
    if connections > 0 {
        let requests = server.state.requests_cut();
        let message = format_args!("cut {connections} connection(s) with {requests} request(s)");
        cx.emit(Phase::TimeoutReached, message);
    }
}

/// A guard that cuts the remaining connections when it is dropped. A shutdown step that times out
/// has its future dropped, so this is how the step reacts to the timeout.
struct CutOnDrop<'a> {
    server: &'a Server,
    cx: &'a Context,
}

impl Drop for CutOnDrop<'_> {
    fn drop(&mut self) {
        cut(self.server, self.cx);
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http")
            .field("settings", &self.server.state.settings)
            .finish_non_exhaustive()
    }
}
