use futures_util::FutureExt;

use super::*;

/// Returns a board on which jobs of the first kind, with the ids from 1 to `jobs`, are waiting.
fn board_with(slots: usize, limits: Vec<Option<usize>>, jobs: i64) -> Board {
    let claimed = |id| Claimed {
        claim: Claim {
            id,
            name: "a".into(),
            holder: "igo_1".into(),
            mark: Some(7),
            attempt: 1,
            max_attempts: 1,
            is_serial: false,
        },
        kind: 0,
        payload: String::new(),
    };
    let board = Board::new(slots, limits, Arc::default());
    board.offer((1..=jobs).map(claimed).collect());
    board
}

fn ids(ended: &[Ended], has_outcome: fn(&Outcome) -> bool) -> Vec<i64> {
    ended.iter().filter(|ended| has_outcome(&ended.outcome)).map(|ended| ended.claim.id).collect()
}

#[tokio::test(start_paused = true)]
async fn jobs_that_wait_behind_a_long_one_go_back() {
    let board = board_with(1, vec![None], 3);
    board.begin(0, || false).await.unwrap();
    assert!(board.take_ended().now_or_never().is_none());

    board.room_may_have_grown().await;
    let ended = board.take_ended().await;
    assert_eq!(ids(&ended, |outcome| matches!(outcome, Outcome::Unbegun)), [2, 3]);
    assert_eq!(board.take_room(), None);
    assert_eq!(board.held_count(), 3);

    board.forget(&ended);
    assert_eq!(board.held_count(), 1);
    board.end(0, Outcome::Done);
    assert!(board.begin(0, || false).now_or_never().is_none());
}

#[tokio::test]
async fn a_drain_begins_no_job() {
    let board = board_with(2, vec![None], 2);
    board.begin(0, || false).await.unwrap();
    assert!(board.begin(1, || true).await.is_none());
    assert!(board.has_waiting());
}

#[tokio::test]
async fn an_interrupted_job_has_no_other_outcome() {
    let board = board_with(2, vec![None], 1);
    board.begin(0, || false).await.unwrap();
    assert_eq!(board.interrupt().len(), 1);
    board.end(0, Outcome::Done);

    let ended = board.take_ended().await;
    assert_eq!(ids(&ended, |outcome| matches!(outcome, Outcome::Interrupted)), [1]);
    assert_eq!(ended.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_limited_kind_has_room_only_up_to_its_limit_however_quick_it_is() {
    let board = board_with(4, vec![Some(2), None], 2);
    board.begin(0, || false).await.unwrap();
    board.begin(1, || false).await.unwrap();
    assert_eq!(board.take_room(), Some(Room { total: 2, by_kind: vec![0, 2] }));

    board.end(0, Outcome::Done);
    assert_eq!(board.take_room(), Some(Room { total: 5, by_kind: vec![1, 4] }));
}

#[tokio::test(start_paused = true)]
async fn a_replica_whose_outcomes_pile_up_claims_no_more() {
    let board = board_with(1, vec![None], MAX_UNSTORED as i64);
    board.return_waiting();
    assert_eq!(board.take_room(), None);

    tokio::time::advance(PATIENCE).await;
    board.verdict().unwrap_err();

    board.forget(&board.take_ended().await[..1]);
    assert_eq!(board.take_room(), Some(Room { total: 1, by_kind: vec![1] }));
    board.verdict().unwrap();
}
