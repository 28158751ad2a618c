//! Runs the code of the app and of its plugins so that an error, a panic or a hang in it cannot stop
//! igo.

mod fault;
mod steps;
mod unless;

pub(crate) use fault::{Fault, catch_fault, catch_panic, panic_message};
pub(crate) use steps::{Step, Steps};
pub(crate) use unless::unless;
