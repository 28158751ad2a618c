//! Durable jobs, beside Graphile Worker's own runner on its stock driver.

mod contender;
mod enqueuing;
mod latency;
mod operating;
mod rates;

use self::contender::Rig;

pub(crate) fn measure() {
    let rig = Rig::start();
    // The memory of this process is measured, so little may run before it.
    rates::memory(&rig);
    latency::measure(&rig);
    rates::backlogs(&rig);
    rates::situations(&rig);
    enqueuing::with_slow_commits(&rig);
    operating::measure(&rig);
}

pub(crate) fn bulk() {
    enqueuing::in_bulk(&Rig::start());
}
