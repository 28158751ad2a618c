//! One session on the server: how it is opened, driven, used and cancelled.

mod cancel;
mod disconnect;
mod driver;
mod effects;
mod manager;
mod outcome;
mod statements;

pub(crate) use disconnect::STOP_ON_DISCONNECT;
pub(crate) use effects::Effects;
pub(crate) use manager::{LOCAL_PROGRAM, Manager};
pub(crate) use outcome::Outcome;
pub(crate) use statements::{
    Cached, Session, bind, is_stale, is_wrong_type, last_value, may_change_session,
};
