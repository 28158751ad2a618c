//! One session on the server: how it is opened, driven, used and cancelled.

mod cancel;
mod driver;
mod manager;
mod statements;

pub(crate) use manager::Manager;
pub(crate) use statements::{Outcome, Session, may_change_session};
