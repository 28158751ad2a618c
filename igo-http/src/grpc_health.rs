//! The service `grpc.health.v1.Health`.

use std::future;

use axum::Router;
use futures_util::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use igo_core::{App, Handle, Stage, async_trait};
use tonic::{Request, Response, Status};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse,
    health_check_response::ServingStatus,
    health_server::{Health, HealthServer},
};

use crate::OnDrain;

/// Returns the routes of gRPC's health service, which Kubernetes's `grpc` probes and load balancers
/// call.
///
/// The service reports the app's readiness, for the server as a whole and for each of the
/// `services` that you name. A `Watch` call receives `NOT_SERVING` when the shutdown begins, and
/// ends with `UNAVAILABLE` during the drain.
///
/// ```
/// use igo_http::{Http, axum::Router, grpc_health};
///
/// # fn assemble(app: &mut igo_core::App, routes: Router) -> igo_core::Result {
/// let routes = routes.merge(grpc_health(app, &["shop.Orders"]));
/// Http::serve(app, routes)
/// # }
/// ```
pub fn grpc_health<S: Clone + Send + Sync + 'static>(app: &App, services: &[&str]) -> Router<S> {
    // The empty name stands for the server as a whole.
    let services = [""].iter().chain(services).map(|name| name.to_string()).collect();
    let health = HealthServer::new(Readiness { app: app.handle(), services });
    Router::new().route_service("/grpc.health.v1.Health/{method}", health)
}

struct Readiness {
    app: Handle,
    services: Vec<String>,
}

fn status(app: &Handle) -> ServingStatus {
    if app.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing }
}

#[async_trait]
impl Health for Readiness {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        if !self.services.contains(&request.get_ref().service) {
            return Err(Status::not_found("this server has no such service"));
        }
        Ok(Response::new(HealthCheckResponse { status: status(&self.app).into() }))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let app = self.app.clone();
        let is_known = self.services.contains(&request.get_ref().service);
        let status_at = move |stage| {
            let app = app.clone();
            async move {
                app.reached(stage).await;
                if is_known { status(&app) } else { ServingStatus::ServiceUnknown }
            }
        };
        let mut last = None;
        let has_changed = move |status: &ServingStatus| {
            let previous = last.replace(*status);
            future::ready(previous != Some(*status))
        };
        let changes = stream::iter([Stage::Ready, Stage::Delaying, Stage::Draining])
            .then(status_at)
            .filter(has_changed)
            .map(|status| Ok(HealthCheckResponse { status: status.into() }));
        let end = async { Err(Status::unavailable("the server is shutting down")) };
        let mut response = Response::new(changes.chain(end.into_stream()).boxed());
        // The stream ends by itself. The drain must not end it before it has sent `NOT_SERVING`.
        response.extensions_mut().insert(OnDrain::Finish);
        Ok(response)
    }
}
