//! igo-cache, against Redis.

mod commands;
mod outages;
mod subscribe;
