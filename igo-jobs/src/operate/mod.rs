//! What an operator can see and do. `igo exec jobs` prints it, so the keys of the JSON are a public
//! interface.

mod change;
mod filter;
mod listing;
mod pause;
mod status;

pub(crate) use self::pause::Pauses;
pub use self::{
    filter::{Filter, JobState},
    status::{CronStatus, KindStatus, QueueStatus, ReplicaStatus},
};
