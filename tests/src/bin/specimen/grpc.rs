//! The specimen's gRPC service `specimen.Specimen`, written without generated code. Every message is
//! a `google.protobuf.UInt64Value`.
//!
//! | Method | Does |
//! |---|---|
//! | `Slow`, `Guarded` | sleeps for the request's milliseconds, and answers the same number |
//! | `Ticks` | counts up from 0 for ever, with the request's milliseconds between two messages |
//! | `TicksUntilDrain` | the same, with `OnDrain::End` |
//! | `ThreeTicks`, `ThreeTicksToFinish` | stops after three, the second with `OnDrain::Finish` |
//! | `Fail`, `FailLater` | ends with the request's number as its status, the second after one message |

use std::time::Duration;

use axum::{
    Router,
    extract::Request,
    routing::{MethodRouter, post},
};
use futures_util::{FutureExt, StreamExt, stream};
use igo_core::App;
use igo_http::{DrainGuard, OnDrain, grpc_health, tower::service_fn};
use tokio::{task::yield_now, time::sleep};
use tonic::{Code, Response, Status, server::Grpc};
use tonic_prost::ProstCodec;

pub(crate) fn routes(app: &App) -> Router {
    let guard = DrainGuard::new(app.tracker("calls"));
    Router::new()
        .route("/specimen.Specimen/Slow", slow())
        .route("/specimen.Specimen/Guarded", slow().layer(guard))
        .route("/specimen.Specimen/Ticks", ticks(u64::MAX, None))
        .route("/specimen.Specimen/TicksUntilDrain", ticks(u64::MAX, Some(OnDrain::End)))
        .route("/specimen.Specimen/ThreeTicks", ticks(3, None))
        .route("/specimen.Specimen/ThreeTicksToFinish", ticks(3, Some(OnDrain::Finish)))
        .route("/specimen.Specimen/Fail", fail())
        .route("/specimen.Specimen/FailLater", fail_later())
        .merge(grpc_health(app, &["specimen.Specimen"]))
}

fn grpc() -> Grpc<ProstCodec<u64, u64>> {
    Grpc::new(ProstCodec::new())
}

fn slow() -> MethodRouter {
    let method = service_fn(async |call: tonic::Request<u64>| {
        sleep(Duration::from_millis(*call.get_ref())).await;
        Ok(Response::new(call.into_inner()))
    });
    post(move |request: Request| async move { grpc().unary(method, request).await })
}

fn failure(call: &tonic::Request<u64>) -> Status {
    Status::new(Code::from_i32(*call.get_ref() as i32), "as asked")
}

fn fail() -> MethodRouter {
    let method =
        service_fn(async |call: tonic::Request<u64>| Err::<Response<u64>, _>(failure(&call)));
    post(move |request: Request| async move { grpc().unary(method, request).await })
}

fn fail_later() -> MethodRouter {
    let method = service_fn(async |call: tonic::Request<u64>| {
        let status = failure(&call);
        // tonic sends the message only if the stream is pending after it.
        let end = yield_now().map(|()| Err(status));
        Ok(Response::new(stream::iter([Ok(0)]).chain(end.into_stream()).boxed()))
    });
    post(move |request: Request| async move { grpc().server_streaming(method, request).await })
}

fn ticks(count: u64, on_drain: Option<OnDrain>) -> MethodRouter {
    let method = service_fn(move |call: tonic::Request<u64>| async move {
        let period = Duration::from_millis(call.into_inner());
        let ticks = stream::iter(0..count).then(move |tick| async move {
            let pause = if tick == 0 { Duration::ZERO } else { period };
            sleep(pause).await;
            Ok::<_, Status>(tick)
        });
        let mut response = Response::new(ticks.boxed());
        if let Some(on_drain) = on_drain {
            response.extensions_mut().insert(on_drain);
        }
        Ok(response)
    });
    post(move |request: Request| async move { grpc().server_streaming(method, request).await })
}
