//! The examples under `docs/` show what an outsider can write.

use super::source::crates_in;

#[test]
fn the_examples_use_only_the_public_api() {
    let examples = crates_in("docs");
    let has_nats = examples.iter().any(|example| !example.modules_with(&["async_nats"]).is_empty());
    assert!(has_nats, "the NATS consumer is not among the examples");
    for example in examples {
        let found = example.modules_with(&["__private"]);
        assert!(found.is_empty(), "{found:#?}");
    }
}
