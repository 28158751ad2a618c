//! The period in which a certificate is valid.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use humantime::format_rfc3339_seconds;
use rustls::pki_types::UnixTime;
use webpki::{EndEntityCert, Error, KeyUsage};

/// A certificate expires soon in the last sixth of its life, within these bounds. The usual tools
/// renew one when a third is left, so by then a renewal is overdue.
const LEAST_NOTICE: Duration = Duration::from_secs(10 * 60);
const MOST_NOTICE: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Debug, Clone, Copy)]
pub(super) enum Validity {
    Between { from: SystemTime, until: SystemTime },
    Never,
}

/// What an operator should know about a certificate. It reads as the predicate of a sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Concern {
    #[error("expires soon, at {}", format_rfc3339_seconds(*.0))]
    ExpiresSoon(SystemTime),
    #[error("expired at {}", format_rfc3339_seconds(*.0))]
    Expired(SystemTime),
    #[error("is not valid until {}", format_rfc3339_seconds(*.0))]
    NotYetValid(SystemTime),
    #[error("expires before it begins, or its dates cannot be read")]
    NeverValid,
}

impl Validity {
    /// webpki has no accessor for the two dates. It does check them first, and its errors for a time
    /// before and after the period carry them.
    pub(super) fn of(certificate: &EndEntityCert<'_>) -> Self {
        let error_at = |seconds| {
            let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            let usage = KeyUsage::server_auth();
            certificate.verify_for_usage(&[], &[], &[], time, usage, None, None).err()
        };
        let date = |time: UnixTime| UNIX_EPOCH + Duration::from_secs(time.as_secs());
        let Some(Error::CertExpired { not_after, .. }) = error_at(u64::MAX) else {
            return Self::Never;
        };
        let from = match error_at(0) {
            Some(Error::CertNotValidYet { not_before, .. }) => date(not_before),
            _ => UNIX_EPOCH,
        };
        Self::Between { from, until: date(not_after) }
    }

    pub(super) fn concern(self, now: SystemTime) -> Option<Concern> {
        let Self::Between { from, until } = self else { return Some(Concern::NeverValid) };
        if now < from {
            return Some(Concern::NotYetValid(from));
        }
        let Ok(left) = until.duration_since(now) else { return Some(Concern::Expired(until)) };
        let life = until.duration_since(from).unwrap_or_default();
        let notice = (life / 6).clamp(LEAST_NOTICE, MOST_NOTICE);
        (left < notice).then_some(Concern::ExpiresSoon(until))
    }

    /// Why a peer would refuse the certificate now, if it would.
    pub(super) fn objection(self, now: SystemTime) -> Option<Concern> {
        self.concern(now).filter(|concern| !matches!(concern, Concern::ExpiresSoon(_)))
    }
}
