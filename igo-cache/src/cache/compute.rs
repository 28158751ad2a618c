//! Computes a missing value, once for all callers in this process.

use std::{panic::Location, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

use super::{Cache, set_command};
use crate::{Error, flights::Seat, shared::Caller};

/// One call of [`Cache::get_or_compute`].
struct Call<'a> {
    cache: &'a Cache,
    key: &'a str,
    ttl: Duration,
    caller: Caller,
}

impl Cache {
    /// Returns the value under `key`. If there is none, calls `compute`, stores its result for
    /// `ttl` and returns it.
    ///
    /// Callers in this process that miss at the same time share one computation. If the caller that
    /// runs it is cancelled or fails, the next one in line runs its own `compute`. So an error
    /// reaches only the caller whose `compute` has returned it.
    ///
    /// A stored value that does not deserialize as `T`, such as one from an older release, counts
    /// as missing. A failure to read is an error, unless the cache has `required = false`. A
    /// failure to store is only logged, since the computed value can still be returned.
    #[track_caller]
    pub fn get_or_compute<T, E, Fut>(
        &self,
        key: &str,
        ttl: Duration,
        compute: impl FnOnce() -> Fut + Send,
    ) -> impl Future<Output = Result<T, E>> + Send
    where
        T: Serialize + DeserializeOwned + Send,
        E: From<Error>,
        Fut: Future<Output = Result<T, E>> + Send,
    {
        let caller = Location::caller();
        let cached = self.get(key);
        async move {
            let is_readable = match cached.await {
                Ok(Some(value)) => return Ok(value),
                Ok(None) | Err(Error::Value { .. }) => true,
                Err(_) if !self.shared.settings.required => false,
                Err(error) => return Err(error.into()),
            };
            let call = Call { cache: self, key, ttl, caller };
            // This is boxed so that it does not enlarge the future of every hit.
            Box::pin(call.share_or_compute(is_readable, compute)).await
        }
    }
}

impl Call<'_> {
    async fn share_or_compute<T, E, Fut>(
        &self,
        is_readable: bool,
        compute: impl FnOnce() -> Fut,
    ) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, E>>,
    {
        let seat = self.cache.shared.flights.join(self.key);
        let mut compute = Some(compute);
        let mut own_value = None;
        let own_turn = async {
            // An earlier flight may have ended between this caller's miss and its joining.
            if is_readable && let Some((value, json)) = self.read_again().await {
                own_value = Some(value);
                return Ok(Some(json));
            }
            let compute = compute.take().expect("a caller has only one turn");
            let value = compute().await?;
            let json = self.to_json(&value);
            own_value = Some(value);
            self.store(&seat, json.as_deref()).await;
            Ok(json)
        };
        let shared = seat.result_or(own_turn).await?;
        if let Some(value) = own_value {
            return Ok(value);
        }
        if let Some(value) = shared.and_then(|json| serde_json::from_slice(json).ok()) {
            return Ok(value);
        }
        // The other caller has another type, or one that JSON cannot carry.
        let compute = compute.expect("this caller has not had a turn");
        compute().await
    }

    async fn read_again<T: DeserializeOwned>(&self) -> Option<(T, Vec<u8>)> {
        let json = self.cache.read_json(self.key, self.caller).await.ok()??;
        Some((serde_json::from_slice(&json).ok()?, json))
    }

    fn to_json<T: Serialize>(&self, value: &T) -> Option<Vec<u8>> {
        let json = serde_json::to_vec(value).map_err(Error::value::<T>);
        json.inspect_err(|error| self.cache.log_ignored_error("store", error)).ok()
    }

    /// Stores nothing if the key has been deleted since the flight began.
    async fn store(&self, seat: &Seat<'_>, json: Option<&[u8]>) {
        if let Some(json) = json
            && seat.is_open()
        {
            let set = set_command(self.key, json, self.ttl);
            if let Err(error) = self.cache.run_for::<()>(set, self.caller).await {
                self.cache.log_ignored_error("store", &error);
            }
        }
    }
}
