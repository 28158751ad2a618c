//! Each trial begins with an empty database, and with no pods.

mod failures;
mod rollouts;

use crate::cluster::Cluster;

pub(crate) struct Trial {
    pub(crate) name: &'static str,
    pub(crate) run: fn(&Cluster),
}

macro_rules! trials {
    ($($module:ident::$name:ident,)*) => {
        &[$(Trial { name: stringify!($name), run: $module::$name }),*]
    };
}

pub(crate) const ALL: &[Trial] = trials![
    rollouts::twenty_rollouts_lose_no_request_and_no_job,
    rollouts::without_a_delay_a_rollout_loses_requests,
    rollouts::axum_with_its_graceful_shutdown_loses_requests,
    failures::a_release_that_crashes_replaces_no_good_pod,
    failures::the_budget_lets_a_crashing_pod_be_evicted,
    failures::describing_a_pod_shows_what_was_stuck,
    failures::the_wait_for_a_migration_ends_when_it_fails,
    failures::the_wait_for_a_migration_ends_without_the_secret,
];
