use super::*;

const NOTHING: SocketStatus = SocketStatus { unread: 0, unsent: false, broken: false };
const ARRIVED: SocketStatus = SocketStatus { unread: 100, ..NOTHING };
const UNSENT: SocketStatus = SocketStatus { unsent: true, ..NOTHING };
const GRACE: Duration = Duration::from_millis(500);

/// A new connection, a clock in milliseconds, and a drain that begins at 10,000.
fn timeline(drain_deadline: u64) -> (Life, impl Fn(u64) -> Instant, Timing) {
    let zero = Instant::now();
    let at = move |millis| zero + Duration::from_millis(millis);
    let timing = Timing {
        idle_grace: GRACE,
        head_timeout: Duration::from_secs(30),
        idle_timeout: Duration::from_secs(75),
        drain: Some(
            Drain::new(at(10_000), Some(at(drain_deadline))).waiting(GRACE, Duration::ZERO),
        ),
    };
    (Life::new(zero), at, timing)
}

#[test]
fn the_grace_begins_only_once_the_reply_has_left() {
    let (mut life, at, timing) = timeline(18_000);
    life.request_began(false);
    life.flushed(|| at(11_000));
    assert_eq!(life.deadline(&timing), None);
    life.request_ended();
    assert_eq!(life.deadline(&timing), None);
    life.flushed(|| at(15_000));
    assert_eq!(life.deadline(&timing), Some(at(15_500)));
}

#[test]
fn what_has_arrived_is_read_however_late_the_check_is() {
    for now in [10_000, 13_000, 17_999] {
        let (mut life, at, timing) = timeline(18_000);
        assert_eq!(life.expire(at(now), ARRIVED, &timing), Fate::Stay);
        life.received(99, at(now));
        assert_eq!(life.deadline(&timing), None);
        life.received(1, at(now));
        assert_eq!(life.deadline(&timing), Some(at(12_000.min(now + 500))));
        assert_eq!(life.expire(at(now + 500), NOTHING, &timing), Fate::Close);
    }
}

#[test]
fn a_trickle_ends_two_seconds_into_the_drain_or_before_an_earlier_cut() {
    for (drain_deadline, latest) in [(18_000, 12_000), (11_600, 11_350)] {
        let (mut life, at, timing) = timeline(drain_deadline);
        life.received(1, at(latest - 1));
        assert_eq!(life.deadline(&timing), Some(at(latest)));
        assert_eq!(life.expire(at(latest), ARRIVED, &timing), Fate::Stay);
        life.received(100, at(latest));
        assert_eq!(life.deadline(&timing), Some(at(latest)));
        assert_eq!(life.expire(at(latest), ARRIVED, &timing), Fate::Close);
    }
}

#[test]
fn time_in_which_we_could_not_look_does_not_count_against_the_peer() {
    let (mut life, at, mut timing) = timeline(18_000);
    life.extend_for_late_poll(timing.drain.as_mut().unwrap(), at(10_500), at(13_500));
    life.received(1, at(14_900));
    assert_eq!(life.deadline(&timing), Some(at(15_000)));
}

#[test]
fn a_linger_keeps_a_resting_connection_but_never_up_to_the_cut() {
    for (drain_deadline, until) in [(18_000, 15_000), (14_000, 13_750)] {
        let (life, at, mut timing) = timeline(drain_deadline);
        timing.drain = timing.drain.map(|drain| drain.waiting(GRACE, Duration::from_secs(5)));
        assert_eq!(life.deadline(&timing), Some(at(until)));
    }
}

#[test]
fn streams_are_refused_only_after_those_that_had_arrived_were_read() {
    let (mut life, at, timing) = timeline(18_000);
    let drain = timing.drain.unwrap();
    life.switch_to_http2();
    assert_eq!(life.limit_streams(at(10_000), &drain, || ARRIVED), Some(at(12_000)));
    assert_eq!(life.limit_streams(at(13_000), &drain, || ARRIVED), None);
    life.received(100, at(13_000));
    assert!(!life.refuses_streams());
    life.limit_streams(at(13_000), &drain, || ARRIVED);
    assert!(life.refuses_streams());
}

#[test]
fn a_tail_in_the_kernel_is_work_in_flight() {
    let (mut life, at, timing) = timeline(18_000);
    assert_eq!(life.expire(at(10_000), UNSENT, &timing), Fate::Stay);
    assert_eq!(life.expire(at(14_000), UNSENT, &timing), Fate::Stay);
    assert_eq!(life.expire(at(15_000), NOTHING, &timing), Fate::Stay);
    assert_eq!((life.state, life.deadline(&timing)), (State::Quiet, Some(at(15_500))));
}

#[test]
fn input_extends_neither_a_head_nor_a_linger() {
    let (mut life, at, timing) = timeline(18_000);
    let timing = Timing { drain: None, ..timing };
    life.received(1, at(1000));
    life.received(1, at(20_000));
    assert_eq!(life.deadline(&timing), Some(at(31_000)));
    assert_eq!(life.expire(at(31_000), ARRIVED, &timing), Fate::Stay);
    life.received(100, at(31_000));
    assert_eq!(life.expire(at(31_000), ARRIVED, &timing), Fate::Close);
    life.sent_fin(at(41_000));
    life.received(1, at(42_000));
    assert_eq!(life.deadline(&timing), Some(at(43_000)));
}

#[test]
fn a_request_saves_a_connection_from_eviction() {
    let (mut life, at, timing) = timeline(18_000);
    let timing = Timing { drain: None, ..timing };
    life.evict();
    assert_eq!(life.deadline(&timing), Some(at(500)));
    life.reply_left(at(1000));
    assert_eq!(life.deadline(&timing), Some(at(76_000)));
}

/// Serves one request at `now`, up to the read that finds nothing more.
fn serve(life: &mut Life, has_body: bool, now: Instant) {
    life.received(1, now);
    life.request_began(has_body);
    life.found_no_input();
    life.request_ended();
    assert!(!life.park());
    life.flushed(|| now);
    assert!(!life.park(), "hyper may hold a pipelined request");
    life.found_no_input();
}

#[test]
fn only_the_end_of_the_last_body_allows_parking() {
    let (mut life, at, _) = timeline(18_000);
    serve(&mut life, true, at(0));
    let earlier = life.last_request();
    serve(&mut life, true, at(1000));
    life.body_ended(earlier);
    life.found_no_input();
    assert!(!life.park());

    life.body_ended(life.last_request());
    assert!(!life.park(), "hyper may hold a pipelined request");
    life.found_no_input();
    assert!(life.park());
}

#[test]
fn a_connection_is_never_parked_within_a_body_or_a_head() {
    let (mut life, at, _) = timeline(18_000);
    serve(&mut life, true, at(0));
    assert!(!life.ask_to_park(at(5000)));
    assert!(!life.park());

    serve(&mut life, false, at(5000));
    life.received(1, at(5001));
    life.found_no_input();
    assert!(!life.ask_to_park(at(9000)));
    assert!(!life.park());
}

#[test]
fn only_a_busy_connection_waits_for_the_sweep_to_be_parked() {
    let (mut life, at, _) = timeline(18_000);
    for (now, parks) in [(0, true), (200, true), (399, false), (400, false)] {
        serve(&mut life, false, at(now));
        assert_eq!(life.park(), parks, "{now}");
    }
    assert!(!life.ask_to_park(at(599)));
    assert!(!life.park());
    assert!(life.ask_to_park(at(600)));
    assert!(life.park());
}
