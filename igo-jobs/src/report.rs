//! What the log says once a job's outcome has been stored, or could not be.

use crate::store::{Claim, Ended, Fate, Outcome};

/// A job that has been handed back this often in a row is unlikely ever to finish.
const HAND_BACKS_TO_WARN_OF: i32 = 3;

pub(crate) fn fate(Ended { claim, outcome }: &Ended, fate: Fate) {
    match (outcome, fate) {
        (_, Fate::HandedBack(count @ HAND_BACKS_TO_WARN_OF..)) => tracing::warn!(
            target: "igo",
            "{claim} has been handed back {count} times in a row without progress. It may never \
             finish, unless it saves its progress with a checkpoint"
        ),
        (Outcome::Resumed { .. }, Fate::Stored | Fate::HandedBack(_)) => {
            tracing::info!(target: "igo", "{claim} has saved its progress, and is due again");
        }
        (Outcome::Snoozed(wait), Fate::Stored) => {
            tracing::debug!(target: "igo", "{claim} has snoozed for {wait:?}");
        }
        (Outcome::Abandoned { .. }, Fate::Stored) => {
            let Claim { attempt, max_attempts, .. } = claim;
            tracing::warn!(
                target: "igo",
                "{claim} failed in attempt {attempt} of {max_attempts}: its replica has stopped \
                 sending heartbeats"
            );
        }
        (_, Fate::Spared) => tracing::warn!(
            target: "igo",
            "{claim} goes on from its last checkpoint: its replica has stopped sending heartbeats"
        ),
        (_, Fate::Late) => tracing::warn!(
            target: "igo",
            "{claim} has finished after this replica was presumed dead, and now counts as done"
        ),
        (_, Fate::Replaced) => {
            tracing::info!(target: "igo", "{claim} was replaced as it ran, and will not run again");
        }
        (_, Fate::Cancelled) => {
            tracing::info!(target: "igo", "{claim} was cancelled, and will not run again");
        }
        // Another replica has recovered the job first, or its holder has come back.
        (Outcome::Abandoned { .. } | Outcome::Unbegun, Fate::Lost) => {}
        (_, Fate::Lost) => tracing::warn!(
            target: "igo",
            "{claim} has ended, but this replica no longer held it. If the replica was presumed \
             dead, the job also runs elsewhere"
        ),
        (_, Fate::Stored | Fate::HandedBack(_) | Fate::Busy) => {}
    }
}
