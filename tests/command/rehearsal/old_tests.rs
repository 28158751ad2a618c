//! `igo test --from`.

use igo_tests::{assert_has, succeed};

use super::shop::Shop;

#[test]
#[ignore = "compiles a release, and needs PostgreSQL: use tests/run --deploy"]
fn the_old_tests_run_on_the_new_migrations() {
    let shop = Shop::with_jobs();
    shop.write("tests/app.rs", "the working tree's tests are not compiled");
    shop.write("migrations/V2__title.sql", "alter table notes add title text;");
    let passed = succeed(&mut shop.igo("test --from HEAD --test app"));
    assert_has(&passed, &["a_new_note_is_listed ... ok"]);

    shop.write("migrations/V2__title.sql", "alter table notes rename text to title;");
    let failed = shop.igo("test --from HEAD --test app").output().unwrap();
    assert_eq!(failed.status.code(), Some(101));
    let text = String::from_utf8_lossy(&failed.stdout);
    assert_has(&text, &["a_new_note_is_listed ... FAILED", r#"column "text""#]);
}

#[test]
#[ignore = "compiles a release, and needs PostgreSQL: use tests/run --deploy"]
fn no_real_url_reaches_the_old_release_even_without_the_pools_feature() {
    let shop = Shop::with_jobs();
    let test = r#"#[test]
        fn urls() {
            let real: Vec<_> = std::env::vars().filter(|(_, value)| value.contains("the-real-one")).collect();
            assert_eq!(real, []);
        }"#;
    shop.write("tests/urls.rs", test);
    shop.commit();
    let mut old_tests = shop.igo("test --from HEAD --test urls");
    for name in ["DATABASE_URL", "IGO_DB__REPORTS__URL", "REDIS_URL"] {
        old_tests.env(name, "the-real-one");
    }
    assert_has(&succeed(&mut old_tests), &["test urls ... ok"]);
}
