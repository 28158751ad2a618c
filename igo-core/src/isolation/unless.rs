//! Cancels a future when another one resolves.

/// Runs `future`, but never polls it again once `stop` has resolved.
pub(crate) async fn unless<T>(
    stop: impl Future<Output = ()>,
    future: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        () = stop => None,
        output = future => Some(output),
    }
}
