//! Bounds the bytes of the commands that wait to be written to one connection.
//!
//! A command stays in redis's queue after its caller has given up, and that queue is bounded only in
//! length. This is enough for small commands, so only the large ones are counted.

use std::sync::Arc;

use redis::{Arg, Cmd, RedisResult, Value, aio::MultiplexedConnection, cmd};
use tokio::{
    runtime,
    sync::{OwnedSemaphorePermit, Semaphore},
};

/// How many commands may wait to be written. Beyond that, callers queue for a place.
pub(super) const MAX_COMMANDS: usize = 1024;
/// How many bytes the small commands may have together, and the large ones too.
const MAX_BYTES: usize = 16 << 20;
const MAX_SMALL_BYTES: usize = MAX_BYTES / MAX_COMMANDS;

pub(super) struct Backlog {
    /// One permit for each byte.
    room: Arc<Semaphore>,
}

/// A large command's room, which it keeps for as long as it may be in the queue.
struct Reservation<'a> {
    redis: &'a MultiplexedConnection,
    /// Present until the command is answered.
    room: Option<OwnedSemaphorePermit>,
}

impl Backlog {
    pub(super) fn new() -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_BYTES)) }
    }

    /// Sends `command` once there is room for it, and waits for the answer.
    pub(super) async fn send(
        &self,
        redis: &MultiplexedConnection,
        command: &Cmd,
    ) -> RedisResult<Value> {
        let size = size_of_arguments(command);
        if size <= MAX_SMALL_BYTES {
            return redis.clone().send_packed_command(command).await;
        }
        // The box keeps this out of every command's future.
        Box::pin(self.send_large(redis, command, size)).await
    }

    async fn send_large(
        &self,
        redis: &MultiplexedConnection,
        command: &Cmd,
        size: usize,
    ) -> RedisResult<Value> {
        // A command that is larger than the limit waits until it is the only large one.
        let room = self.room.clone().acquire_many_owned(size.min(MAX_BYTES) as u32).await;
        let room = room.expect("the semaphore is never closed");
        let mut reservation = Reservation { redis, room: Some(room) };
        let answer = redis.clone().send_packed_command(command).await;
        reservation.room = None;
        answer
    }
}

fn size_of_arguments(command: &Cmd) -> usize {
    let size = |argument: Arg<&[u8]>| match argument {
        Arg::Simple(bytes) => bytes.len(),
        _ => 0,
    };
    command.args_iter().map(size).sum()
}

impl Drop for Reservation<'_> {
    /// The queue is in order, so an abandoned command has left it once a later ping has an outcome.
    fn drop(&mut self) {
        let Some(room) = self.room.take() else { return };
        let Ok(runtime) = runtime::Handle::try_current() else { return };
        let mut redis = self.redis.clone();
        runtime.spawn(async move {
            // If the connection has closed, its queue is gone too.
            let _ = cmd("PING").exec_async(&mut redis).await;
            drop(room);
        });
    }
}
