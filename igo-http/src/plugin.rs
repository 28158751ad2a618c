//! The server as a plugin.

use std::{fmt, mem};

use igo_core::{App, Context, Gauge, InFlight, Phase, Plugin, Result, async_trait};

use crate::{HttpService, exchange::Observer, observe, server::Server, settings::Settings};

/// The app's HTTP server: the plugin `http`.
pub struct Http(Server);

impl Http {
    /// Serves `service` on `http.host` and `http.port`, with the health probes in front of it.
    /// Also calls [`observe`].
    ///
    /// The port is opened after assembly, and not at all in a script.
    /// [`Handle::local_addr("http")`](igo_core::Handle::local_addr) then has the address.
    pub fn serve(app: &mut App, service: impl HttpService) -> Result {
        observe(app)?;
        let settings = Settings::read(app.config())?;
        let observer = Observer::of(app, &settings, None)?;
        app.add(Self(Server::new(app.handle(), settings, service, Some(observer))));
        Ok(())
    }
}

#[async_trait]
impl Plugin for Http {
    fn name(&self) -> &str {
        "http"
    }

    async fn start(&self, cx: &Context) -> Result {
        let address = self.0.listen(cx)?;
        tracing::info!(target: "igo", "listening on http://{address}");
        Ok(())
    }

    async fn begin_drain(&self, cx: &Context) -> Result {
        let cut = Cut { server: &self.0, cx };
        if let Some(address) = cx.app().local_addr(self.name()) {
            let open = self.0.state.connections.len();
            cx.emit(
                Phase::ServerClosing,
                format_args!("closing {address}, {open} connection(s) open"),
            );
        }
        self.0.stop_accepting(self.0.drain_within(cx)).await;
        mem::forget(cut);
        Ok(())
    }

    async fn drain(&self, cx: &Context) -> Result {
        let _cut = Cut { server: &self.0, cx };
        self.0.state.connections.emptied().await;
        Ok(())
    }

    async fn close(&self, cx: &Context) -> Result {
        drop(Cut { server: &self.0, cx });
        Ok(())
    }

    fn in_flight(&self) -> Vec<InFlight> {
        self.0.state.in_flight()
    }

    fn gauges(&self) -> Vec<Gauge> {
        let (open, cut) =
            (self.0.state.connections.len() as f64, self.0.state.requests_cut() as f64);
        vec![
            Gauge::new("http_connections", "Open connections.", open),
            Gauge::new("http_requests_cut", "Requests that the shutdown cut.", cut),
        ]
    }
}

/// Closes what is left when it is dropped, which is how a step learns that its time is up.
struct Cut<'a> {
    server: &'a Server,
    cx: &'a Context,
}

impl Drop for Cut<'_> {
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
        f.debug_struct("Http").field("settings", &self.0.state.settings).finish_non_exhaustive()
    }
}
