//! One session on the server: how it is opened, driven, used and cancelled.

mod cancel;
mod disconnect;
mod driver;
mod manager;
mod statements;

pub(crate) use disconnect::STOP_ON_DISCONNECT;
pub(crate) use manager::{LOCAL_PROGRAM, Manager};
pub(crate) use statements::{Outcome, Session, last_value, may_change_session};
