//! The commands of `Cache` itself.

use futures_util::future::join_all;
use igo_cache::Error;
use igo_tests::Redis;

use super::{HOUR, open, wait_for_clients};
use crate::fixtures::settings;

#[test]
#[ignore = "needs Redis"]
fn values_are_stored_as_plain_json_under_their_key_for_their_time() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    let cache = &app.state;
    app.run(async {
        cache.set("pair", &("007", 7), HOUR).await.unwrap();
        assert_eq!(redis.command("GET pair"), r#"["007",7]"#);
        assert!((3000..=3600).contains(&redis.command("TTL pair").parse().unwrap()));
        assert_eq!(cache.get("pair").await.unwrap(), Some(("007".to_owned(), 7)));
        assert!(matches!(cache.get::<bool>("pair").await, Err(Error::Value { .. })));
        assert!(cache.delete("pair").await.unwrap());
        assert_eq!(cache.get::<u8>("pair").await.unwrap(), None);
    });
}

#[test]
#[ignore = "needs Redis"]
fn a_value_is_computed_unless_one_of_its_type_is_stored() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    let cache = &app.state;
    app.run(async {
        cache.set("pair", &("007", 7), HOUR).await.unwrap();
        let compute =
            |value: u8| cache.get_or_compute("pair", HOUR, async move || Ok::<_, Error>(value));
        assert_eq!(compute(1).await.unwrap(), 1);
        assert_eq!(compute(2).await.unwrap(), 1);
    });
}

#[test]
#[ignore = "needs Redis"]
fn plain_commands_share_one_connection_whatever_is_borrowed() {
    let redis = Redis::start();
    let app = open(&redis.url(), settings());
    let cache = &app.state;
    app.run(async {
        // This is the whole pool.
        let _connection = cache.connection().await.unwrap();
        let round_trip = async |number: u32| {
            cache.set(&number.to_string(), &number, HOUR).await.unwrap();
            cache.get::<u32>(&number.to_string()).await.unwrap().unwrap()
        };
        assert_eq!(join_all((0..2000).map(round_trip)).await, Vec::from_iter(0..2000));
    });
    wait_for_clients(&redis, "connected_clients:3");
}
