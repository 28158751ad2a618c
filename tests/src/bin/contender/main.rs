//! One route, `/hello`, on igo or on a peer with its documented graceful shutdown.
//!
//! `contender NAME` listens on `PORT`, and stops on SIGTERM. `igo-tonic` and `tonic` serve tonic's
//! health service instead, and `axum-server` takes the certificate that igo's variables name.
//! `igo-shop` and `axum-shop` also have a route that uses the cache and the database.

#[cfg(feature = "peers")]
mod shop;
#[cfg(feature = "peers")]
mod telemetry;

use std::{
    convert::Infallible,
    env,
    net::{Ipv4Addr, SocketAddr},
    process::ExitCode,
};

use axum::{Router, routing::get};
use bytes::Bytes;
use http_body_util::Full;
use hyper::{Request, Response, body::Incoming, server::conn::http1};
use hyper_util::rt::TokioIo;
use igo_core::App;
use igo_http::{Http, tower::service_fn};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

fn main() -> ExitCode {
    match env::args().nth(1).as_deref() {
        Some("igo") => return App::run(async |app| Http::serve(app, router())),
        Some("igo-plain") => return App::run(async |app| Http::serve(app, service_fn(plain))),
        Some("axum") => on_axum(router),
        #[cfg(feature = "peers")]
        Some("axum-prometheus") => on_axum(|| telemetry::with_metrics(router())),
        #[cfg(feature = "peers")]
        Some("axum-id-prometheus") => {
            on_axum(|| telemetry::with_request_id(telemetry::with_metrics(router())));
        }
        #[cfg(feature = "peers")]
        Some("axum-traced") => telemetry::exporting(|| on_axum(|| telemetry::traced(router()))),
        #[cfg(feature = "peers")]
        Some("collector") => on_axum(|| router().merge(telemetry::collector())),
        #[cfg(feature = "peers")]
        Some("igo-shop") => {
            return App::run(async |app| {
                let shop = shop::on_igo(app).await?;
                Http::serve(app, router().merge(shop))
            });
        }
        #[cfg(feature = "peers")]
        Some("axum-shop") => on_axum(|| router().merge(shop::on_deadpool())),
        Some("hyper") => on_hyper(),
        #[cfg(feature = "peers")]
        Some("actix") => on_actix(),
        #[cfg(feature = "peers")]
        Some("axum-server") => on_axum_server(),
        #[cfg(feature = "peers")]
        Some("igo-tonic") => return App::run(async |app| Http::serve(app, health())),
        #[cfg(feature = "peers")]
        Some("tonic") => on_tonic(),
        other => panic!("there is no contender {other:?}"),
    }
    ExitCode::SUCCESS
}

fn router() -> Router {
    Router::new().route("/hello", get(async || "hello").post(async |_: Bytes| "hello"))
}

async fn plain(_: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new(Full::new(Bytes::from_static(b"hello"))))
}

fn address() -> SocketAddr {
    let port = env::var("PORT").unwrap().parse().unwrap();
    SocketAddr::from((Ipv4Addr::LOCALHOST, port))
}

fn terminated() -> impl Future<Output = ()> {
    let mut signal = signal(SignalKind::terminate()).unwrap();
    async move { signal.recv().await.unwrap() }
}

#[tokio::main]
async fn on_axum(router: fn() -> Router) {
    let terminated = terminated();
    let listener = TcpListener::bind(address()).await.unwrap();
    let server = axum::serve(listener, router().into_make_service());
    server.with_graceful_shutdown(terminated).await.unwrap();
}

/// The floor: no drain, no timer and no limit.
#[tokio::main]
async fn on_hyper() {
    let terminated = terminated();
    let listener = TcpListener::bind(address()).await.unwrap();
    tokio::spawn(async move {
        loop {
            let (socket, _) = listener.accept().await.unwrap();
            let service = hyper::service::service_fn(plain);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    });
    terminated.await;
}

#[cfg(feature = "peers")]
fn on_actix() {
    use std::time::Duration;

    use actix_web::{HttpServer, rt::System, web};

    let app = || {
        actix_web::App::new()
            .route("/hello", web::get().to(async || "hello"))
            .route("/hello", web::post().to(async |_: web::Bytes| "hello"))
    };
    // As igo's defaults have it. actix would close an idle connection after 5 s.
    let mut server = HttpServer::new(app).keep_alive(Duration::from_secs(75)).shutdown_timeout(10);
    if let Ok(threads) = env::var("TOKIO_WORKER_THREADS") {
        server = server.workers(threads.parse().unwrap());
    }
    System::new().block_on(async { server.bind(address()).unwrap().run().await }).unwrap();
}

#[cfg(feature = "peers")]
#[tokio::main]
async fn on_axum_server() {
    rustls::crypto::aws_lc_rs::default_provider().install_default().unwrap();
    let cert = env::var("IGO_HTTP__TLS__CERT").unwrap();
    let key = env::var("IGO_HTTP__TLS__KEY").unwrap();
    let tls = axum_server::tls_rustls::RustlsConfig::from_pem_file(cert, key).await.unwrap();
    let address = SocketAddr::from((igo_tests::TLS_HOST, address().port()));
    let terminated = terminated();
    tokio::spawn(axum_server::bind_rustls(address, tls).serve(router().into_make_service()));
    terminated.await;
}

#[cfg(feature = "peers")]
fn health() -> tonic::service::Routes {
    let (_, service) = tonic_health::server::health_reporter();
    tonic::service::Routes::new(service)
}

#[cfg(feature = "peers")]
#[tokio::main]
async fn on_tonic() {
    let server = tonic::transport::Server::builder().add_routes(health());
    server.serve_with_shutdown(address(), terminated()).await.unwrap();
}
