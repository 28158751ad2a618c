//! The queue between the threads that log and the single thread that writes.
//!
//! When the reader falls behind, the oldest lines are dropped, so the last line is always kept.

use std::{
    collections::VecDeque,
    io::{self, Write},
    mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tracing::Metadata;
use tracing_subscriber::fmt::MakeWriter;

use crate::{isolation::catch_panic, journal::LAST_LINE, process::spawn};

const MAX_BYTES: usize = 8 << 20;
/// How much of the backlog a flush keeps if it cannot write everything in time. It is enough for a
/// shutdown's lines.
const TAIL_BYTES: usize = 16 << 10;
/// `PIPE_BUF`: a write up to this size is never mixed with another process's.
const BATCH_BYTES: usize = 4096;

#[derive(Clone)]
pub(super) struct LogQueue {
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    filled: Condvar,
    emptied: Condvar,
}

#[derive(Default)]
struct Backlog {
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    dropped: usize,
    writing: bool,
    ended: bool,
}

impl LogQueue {
    pub(super) fn start(sink: impl Write + Send + 'static) -> io::Result<Self> {
        let queue = Self { shared: Arc::default() };
        let writer = queue.clone();
        spawn("igo-log", move || writer.write_to(sink))?;
        Ok(queue)
    }

    pub(super) fn flush(&self, by: Instant) {
        let half_way = Instant::now() + by.saturating_duration_since(Instant::now()) / 2;
        let unwritten = |backlog: &mut Backlog| backlog.writing || !backlog.lines.is_empty();
        let mut backlog = self.shared.backlog.lock();
        self.shared.emptied.wait_while_until(&mut backlog, unwritten, half_way);
        backlog.trim(TAIL_BYTES);
        self.shared.emptied.wait_while_until(&mut backlog, unwritten, by);
    }

    fn push(&self, line: &[u8], last: bool) {
        let mut backlog = self.shared.backlog.lock();
        if !backlog.ended {
            backlog.ended = last;
            backlog.bytes += line.len();
            backlog.lines.push_back(line.to_vec());
            backlog.trim(MAX_BYTES);
            self.shared.filled.notify_one();
        }
    }

    fn write_to(&self, mut sink: impl Write) {
        loop {
            let mut backlog = self.shared.backlog.lock();
            backlog.writing = false;
            self.shared.emptied.notify_all();
            self.shared.filled.wait_while(&mut backlog, |backlog| backlog.lines.is_empty());
            backlog.writing = true;
            let batch = backlog.take_batch();
            let has_caught_up = backlog.lines.is_empty();
            let dropped = if has_caught_up { mem::take(&mut backlog.dropped) } else { 0 };
            drop(backlog);
            write_with_retry(&mut sink, &batch);
            if dropped > 0 {
                // The app's layers handle this warning too, and a panic in one must not end the
                // writer thread.
                catch_panic(|| {
                    tracing::warn!(target: "igo", "{dropped} log lines were dropped: the reader is too slow");
                });
            }
        }
    }
}

impl Backlog {
    fn pop(&mut self) -> Option<Vec<u8>> {
        let line = self.lines.pop_front()?;
        self.bytes -= line.len();
        Some(line)
    }

    fn trim(&mut self, bytes: usize) {
        while self.bytes > bytes && self.lines.len() > 1 {
            self.pop();
            self.dropped += 1;
        }
    }

    fn take_batch(&mut self) -> Vec<u8> {
        let mut batch = self.pop().unwrap_or_default();
        while self.lines.front().is_some_and(|line| batch.len() + line.len() <= BATCH_BYTES) {
            batch.extend(self.pop().unwrap_or_default());
        }
        batch
    }
}

/// Writes all bytes, and retries if the parent made the pipe non-blocking and it is full. If the
/// reader is gone, the bytes are dropped.
fn write_with_retry(sink: &mut impl Write, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match sink.write(bytes).map_err(|error| error.kind()) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                thread::sleep(Duration::from_millis(1));
            }
            Ok(0) | Err(_) => return,
        }
    }
}

/// Takes one line, which the formatter writes in one call.
pub(super) struct Line<'a> {
    queue: &'a LogQueue,
    last: bool,
}

impl Write for Line<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.queue.push(line, self.last);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> MakeWriter<'a> for LogQueue {
    type Writer = Line<'a>;

    fn make_writer(&'a self) -> Line<'a> {
        Line { queue: self, last: false }
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> Line<'a> {
        Line { queue: self, last: event.name() == LAST_LINE }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_stalled_reader_costs_bounded_memory_and_still_gets_the_last_line() {
        let (reader, writer) = io::pipe().unwrap();
        let queue = LogQueue::start(writer).unwrap();
        let line = [[b'x'; 1023].as_slice(), b"\n"].concat();
        for _ in 0..3 * MAX_BYTES / line.len() {
            queue.push(&line, false);
        }
        queue.push(b"last\n", true);
        queue.push(b"too late\n", false);
        {
            let backlog = queue.shared.backlog.lock();
            assert!(backlog.bytes <= MAX_BYTES);
            assert_eq!(backlog.lines.back().unwrap(), b"last\n");
        }
        queue.flush(Instant::now());
        let before = BufReader::new(reader).lines().position(|line| line.unwrap() == "last");
        assert!(before.unwrap() < 1024, "the backlog was not skipped");
    }
}
