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
        let tls = match app.mode().is_service() && settings.tls != TlsFiles::default() {
            true => Some(Tls::open(app.config(), &settings)?),
            false => None,
        };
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
        let cut = CutOnDrop { server: &self.server, cx };
        if let Some(address) = cx.app().local_addr(self.name()) {
            let open = self.server.state.connections.len();
            cx.emit(
                Phase::ServerClosing,
                format_args!("closing {address}, {open} connection(s) open"),
            );
        }
        self.server.stop_accepting(self.server.drain_within(cx)).await;
        mem::forget(cut);
        Ok(())
    }

    async fn drain(&self, cx: &Context) -> Result {
        let _cut = CutOnDrop { server: &self.server, cx };
        self.server.state.drained().await;
        Ok(())
    }

    async fn close(&self, cx: &Context) -> Result {
        drop(CutOnDrop { server: &self.server, cx });
        Ok(())
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.server.state.in_flight()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let (open, cut) =
            (self.server.state.connections.len() as f64, self.server.state.requests_cut() as f64);
        let parked = self.server.state.parked() as f64;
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

/// A guard that cuts the remaining connections when it is dropped. A shutdown step that times out
/// has its future dropped, so this is how the step reacts to the timeout.
struct CutOnDrop<'a> {
    server: &'a Server,
    cx: &'a Context,
}

impl Drop for CutOnDrop<'_> {
    fn drop(&mut self) {
        if let connections @ 1.. = self.server.cut() {
            let requests = self.server.state.requests_cut();
            let message =
                format_args!("cut {connections} connection(s) with {requests} request(s)");
            self.cx.emit(Phase::TimeoutReached, message);
        }
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http")
            .field("settings", &self.server.state.settings)
            .finish_non_exhaustive()
    }
}
