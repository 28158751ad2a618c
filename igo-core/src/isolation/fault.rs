//! Catches errors and panics.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

use futures_util::FutureExt;

use crate::Result;

/// The error or panic that ended a future of the app or of a plugin. It holds only text, so
/// printing or dropping it runs none of their code.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Error(String),
    #[error("panicked: {0}")]
    Panic(String),
}

/// Runs a future of the app or of a plugin, and returns its error or panic as a `Fault`.
pub(crate) async fn catch_fault<T>(future: impl Future<Output = Result<T>>) -> Result<T, Fault> {
    // An error's `Display` and `Drop` are the app's code too, so they run inside the catch.
    let described = future.map(|result| result.map_err(|error| format!("{error:#}")));
    match AssertUnwindSafe(described).catch_unwind().await {
        Ok(result) => result.map_err(Fault::Error),
        Err(payload) => Err(Fault::Panic(panic_message(&*payload).to_owned())),
    }
}

/// Calls a function of the app or of a plugin. Returns `None` if it panics, which the panic hook
/// has then reported.
pub(crate) fn catch_panic<T>(call: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(call)).ok()
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> &str {
    if let Some(literal) = payload.downcast_ref::<&str>() {
        literal
    } else if let Some(formatted) = payload.downcast_ref::<String>() {
        formatted
    } else {
        "no message"
    }
}
