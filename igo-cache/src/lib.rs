//! Redis connection pools for igo, which close their connections at shutdown.
//!
//! Values are stored under the key as given, as plain JSON, so any client can read them.
//!
//! ```no_run
//! use std::time::Duration;
//! use igo_cache::Cache;
//! use igo_core::{App, Result};
//!
//! async fn assemble(app: &mut App) -> Result<Cache> {
//!     let cache = Cache::open(app, "main").await?;
//!     cache.set("primes", &[2, 3, 5], Duration::from_secs(60)).await?;
//!     assert_eq!(cache.get("primes").await?, Some(vec![2, 3, 5]));
//!     Ok(cache)
//! }
//! ```

mod cache;
mod connection;
mod error;
mod flights;
mod manager;
mod plugin;
mod settings;
mod shared;
mod span;
mod stand_in;
mod url;

pub use igo_core::pool::{Delivery, Subscription};
pub use redis;

pub use crate::{cache::Cache, connection::Connection, error::Error};
