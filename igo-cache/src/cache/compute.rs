//! Computes a missing value, once for all callers in this process.

use std::{panic::Location, time::Duration};

use redis::{Cmd, cmd};
use serde::{Serialize, de::DeserializeOwned};

use super::{Cache, set_command};
use crate::{
    Error,
    flights::{Seat, Turn},
    shared::Caller,
};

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
    /// reaches only the caller whose `compute` has returned it. After two failures, or after
    /// waiting for 30 s, the callers compute side by side.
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
        let lead = match seat.turn().await {
            Turn::Lead(lead) => Some(lead),
            Turn::Share(json) => match serde_json::from_slice(&json) {
                Ok(value) => return Ok(value),
                // The other caller has another type.
                Err(_) => None,
            },
            Turn::Alone => None,
        };
        let Some(lead) = lead else {
            return Ok(self.compute_and_store(&seat, compute).await?.0);
        };

        // An earlier flight may have ended between this caller's miss and its joining.
        if is_readable && let Some((value, json)) = self.read_again().await {
            lead.share(json);
            return Ok(value);
        }
        let outcome = lead.enclose(self.compute_and_store(&seat, compute)).await;
        match outcome {
            Ok((value, Some(json))) => {
                lead.share(json);
                Ok(value)
            }
            _ => {
                lead.fail();
                outcome.map(|(value, _)| value)
            }
        }
    }

    /// Also returns the value as JSON, if it can be written as that.
    async fn compute_and_store<T, E, Fut>(
        &self,
        seat: &Seat<'_>,
        compute: impl FnOnce() -> Fut,
    ) -> Result<(T, Option<Vec<u8>>), E>
    where
        T: Serialize,
        Fut: Future<Output = Result<T, E>>,
    {
        let value = compute().await?;
        let json = serde_json::to_vec(&value).map_err(Error::value::<T>);
        let json = json.inspect_err(|error| self.cache.log_ignored_error("store", error)).ok();
        if let Some(json) = &json
            && !seat.is_outdated()
        {
            self.run_or_log("store", set_command(self.key, json, self.ttl)).await;
            // A deletion may have overtaken the command.
            if seat.is_outdated() {
                self.run_or_log("remove", cmd("DEL").arg(self.key).clone()).await;
            }
        }
        Ok((value, json))
    }

    async fn read_again<T: DeserializeOwned>(&self) -> Option<(T, Vec<u8>)> {
        let json = self.cache.read_json(self.key, self.caller).await.ok()??;
        Some((serde_json::from_slice(&json).ok()?, json))
    }

    async fn run_or_log(&self, verb: &str, command: Cmd) {
        if let Err(error) = self.cache.run_for::<()>(command, self.caller).await {
            self.cache.log_ignored_error(verb, &error);
        }
    }
}
