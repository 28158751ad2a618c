//! Pools without a URL, on the servers that `igo dev` starts.

use igo_cache::Cache;
use igo_core::{App, Config};
use igo_db::Db;
use igo_tests::{Postgres, Redis};
use tempfile::TempDir;

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis: use tests/run"]
async fn each_named_pool_gets_a_store_of_its_own_on_the_local_servers() -> igo_core::Result {
    let (postgres, redis, folder) =
        (Postgres::start(), Redis::start_with("databases 1024"), TempDir::new()?);
    let variables = [("IGO_LOCAL_DB", postgres.url()), ("IGO_LOCAL_CACHE", redis.url())];
    let open = async |app: &mut App| {
        let caches = [Cache::open(app, "pages").await?, Cache::open(app, "sessions").await?];
        Ok((Db::open(app, "reports").await?, caches))
    };
    for earlier in [None, Some(1)] {
        let (app, (db, [pages, sessions])) =
            App::configure(Config::load_from(&folder, variables.clone())?, open).await?;
        assert_eq!(
            db.query_one("select current_database()::text", &[]).await?.get::<_, &str>(0),
            "reports"
        );
        assert_eq!(pages.get::<u8>("key").await?, earlier);
        pages.set("key", &1, std::time::Duration::from_secs(600)).await?;
        assert_eq!(sessions.get::<u8>("key").await?, None);
        assert!(app.shutdown().await.is_clean());
    }
    Ok(())
}
