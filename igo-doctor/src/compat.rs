//! What the doctor says only because of igo's older releases.

/// The advice for a systemd unit that reloads and has no `ExecStop`.
pub(crate) const WHY_A_STOP_MUST_WAIT: &str = "If a binary of igo's first release hands over, the next `systemctl stop` kills the app at \
     once. Add: ExecStop=-/bin/sh -c 'kill $MAINPID; while kill -0 $MAINPID; do sleep 0.1; done \
     2>/dev/null'";
