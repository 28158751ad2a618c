//! The access log.

use hyper::StatusCode;

use crate::connection::Exchange;

pub(super) fn log(exchange: &Exchange, status: StatusCode) {
    tracing::info!(
        target: "igo::access",
        status = status.as_u16(),
        duration_ms = exchange.began().elapsed().as_micros() as f64 / 1000.0,
        peer = %exchange.connection.peer,
        "{}", exchange.name()
    );
}
