//! The stock bb8 managers in igo's pool.

use std::time::Duration;

use bb8_postgres::{PostgresConnectionManager, tokio_postgres::NoTls};
use bb8_redis::{RedisConnectionManager, redis::AsyncCommands};
use igo_core::{
    Layer,
    pool::{Options, Pool},
};
use igo_tests::{Postgres, Redis, assert_has, eventually};

use crate::fixtures::{Embedded, settings};

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn the_stock_bb8_managers_work_in_the_pool() {
    let (postgres, redis) = (Postgres::start(), Redis::start());
    let app = Embedded::try_start(settings(), async |app| {
        let manager = PostgresConnectionManager::new(postgres.url().parse()?, NoTls);
        let db = Pool::open(app, Options::new("Db", "stock", Layer::Database), |_| manager).await?;
        let manager = RedisConnectionManager::new(redis.url())?;
        let cache =
            Pool::open(app, Options::new("Cache", "stock", Layer::Cache), |_| manager).await?;
        Ok((db, cache))
    })
    .unwrap();
    let (db, cache) = &app.state;
    app.run(async {
        assert_eq!(db.get().await.unwrap().execute("select 1", &[]).await.unwrap(), 1);
        assert_eq!(cache.get().await.unwrap().incr::<_, _, u8>("count", 2).await.unwrap(), 2);
        let checks = app.app.check(Duration::from_secs(30)).await;
        assert!(checks.iter().all(|(_, outcome)| outcome.is_ok()));
    });
    app.expect_clean();
    assert_has(&app.run(db.get()).unwrap_err().to_string(), &["Db 'stock' is closed"]);
    eventually("every session has ended", || postgres.sessions("true") == 0);
    eventually("only this client is left", || redis.command("CLIENT LIST").lines().count() == 1);
}
