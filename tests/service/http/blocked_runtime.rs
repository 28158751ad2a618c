//! Requests that arrive while the app's runtime is too busy to look at them.

use std::{iter, thread, time::Duration};

use igo_tests::{Frames, Kind, Signal, Wire, assert_has, get, request};

use crate::fixtures::Specimen;

const ONE_THREAD: (&str, &str) = ("TOKIO_WORKER_THREADS", "1");

/// Blocks the only worker thread for this long, from before this returns.
fn block(specimen: &Specimen, millis: u32) -> Wire {
    let blocking = Wire::asking(specimen.address(), &format!("GET /block?ms={millis}"));
    specimen.wait_for("the handler is blocking");
    blocking
}

fn answered_once(specimen: &Specimen) -> Wire {
    let mut client = Wire::connect(specimen.address());
    client.ask("GET /hello");
    client
}

#[test]
fn while_one_thread_is_free_blocked_handlers_hold_up_no_request_and_no_drain() {
    let mut specimen =
        Specimen::start(&[("TOKIO_WORKER_THREADS", "4"), ("IGO_SHUTDOWN__TIMEOUTS__HTTP", "5s")]);
    let upload = Wire::uploading(specimen.address());
    let mut blockers = [(); 3].map(|()| answered_once(&specimen));
    for (index, blocker) in blockers.iter_mut().enumerate() {
        // The fault needs workers that have gone to sleep.
        thread::sleep(Duration::from_millis(50));
        blocker.send(request("GET /block?ms=600000"));
        specimen.wait_for_nth("the handler is blocking", index);
        assert_eq!(get(specimen.address(), "/slow?ms=1").body, "done");
    }
    specimen.signal(Signal::TERM);
    upload.finish_upload();
    assert_has(&specimen.expect_exit(1), &["ran out of time, with 3 unfinished"]);
}

#[test]
fn a_blocked_handler_holds_up_no_other_stream_of_its_connection() {
    let specimen = Specimen::start(&[("TOKIO_WORKER_THREADS", "2")]);
    let mut client = Frames::connect(specimen.address());
    thread::sleep(Duration::from_millis(50));
    client.ask(1, "GET /block?ms=600000");
    specimen.wait_for("the handler is blocking");
    client.ask(3, "GET /hello");
    assert_eq!(client.next(Kind::Data).stream, 3);
}

/// Whether tokio polls the sockets or their tasks first depends on how many tasks it has run.
#[test]
fn http_1_requests_that_wait_for_a_blocked_runtime_are_all_answered() {
    thread::scope(|scope| {
        for (resting, new) in [(10, 0), (20, 50), (30, 0), (40, 0), (50, 0), (50, 50)] {
            scope.spawn(move || answer_after_a_block(resting, new));
        }
    });
}

fn answer_after_a_block(resting: usize, new: usize) {
    let mut specimen = Specimen::start(&[ONE_THREAD]);
    let mut clients: Vec<_> = (0..resting).map(|_| answered_once(&specimen)).collect();
    let blocking = block(&specimen, 4000);
    for client in &mut clients {
        client.send(request("POST /slow"));
    }
    clients.extend((0..new).map(|_| Wire::asking(specimen.address(), "POST /slow")));
    specimen.signal(Signal::TERM);

    let outcomes = clients.into_iter().chain([blocking]).map(|mut client| client.reply());
    assert_eq!(outcomes.filter(Result::is_err).count(), 0, "requests were lost");
    specimen.expect_exit(0);
}

#[test]
fn http_2_requests_that_wait_for_a_blocked_runtime_are_all_answered() {
    let mut specimen = Specimen::start(&[ONE_THREAD]);
    let mut clients: Vec<_> = (0..20).map(|_| Frames::connect(specimen.address())).collect();
    let blocking = block(&specimen, 4000);
    for client in &mut clients {
        for stream in [1, 3, 5] {
            client.ask(stream, "POST /slow");
        }
    }
    specimen.signal(Signal::TERM);

    for mut client in clients {
        let bodies = iter::from_fn(|| client.read()).filter(|frame| frame.is(Kind::Data));
        assert_eq!(bodies.take(3).count(), 3, "requests were lost");
    }
    drop(blocking);
    specimen.expect_exit(0);
}

#[test]
fn requests_that_the_runtime_never_gets_to_count_as_cut() {
    let mut specimen = Specimen::start(&[ONE_THREAD, ("IGO_SHUTDOWN__TIMEOUT", "3s")]);
    let mut waiting = answered_once(&specimen);
    let _idle = answered_once(&specimen);
    let _blocking = block(&specimen, 600_000);
    waiting.send(request("POST /slow"));
    // This one stays in the accept queue.
    let _queued = Wire::asking(specimen.address(), "POST /slow");
    specimen.signal(Signal::TERM);
    let log = specimen.expect_exit(1);
    assert_has(&log, &["ran out of time, with 3 unfinished", "a request that has not been read"]);
    assert_has(&log, &["connection(s) with 3 request(s)"]);
}

#[test]
fn probes_that_were_given_up_do_not_count_as_cut() {
    let mut specimen = Specimen::start(&[ONE_THREAD, ("IGO_SHUTDOWN__TIMEOUT", "3s")]);
    let _blocking = block(&specimen, 600_000);
    for _ in 0..19 {
        drop(Wire::asking(specimen.address(), "GET /health/ready"));
    }
    specimen.signal(Signal::TERM);
    let log = specimen.expect_exit(1);
    assert_has(&log, &["ran out of time, with 1 unfinished", "connection(s) with 1 request(s)"]);
}
