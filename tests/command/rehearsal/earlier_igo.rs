//! An old release that is built on an earlier igo.

use igo_tests::assert_has;

use super::shop::{ADD_NOTE, ANNOUNCE, Shop};
use crate::released::{FIRST, SECOND};

#[test]
#[ignore = "builds the first release, and needs PostgreSQL: use tests/run --deploy"]
fn an_upgrade_from_the_first_release_passes() {
    let shop = Shop::upgraded_from(&FIRST, "db");
    shop.write("migrations/V2__title.sql", "alter table notes add title text;");
    let report = shop.rehearse("", ADD_NOTE);
    report.assert_problems(&[]);
    assert_eq!(report.by_phase("phase").len(), 5);
    // The project still has that release's migrate script.
    assert_has(&report.0["findings"].to_string(), &["not_checked"]);
}

#[test]
#[ignore = "builds the second release, and needs PostgreSQL: use tests/run --deploy"]
fn the_second_release_shares_the_jobs_and_refuses_a_newer_setting() {
    let shop = Shop::upgraded_from(&SECOND, "db,jobs");
    shop.replace("igo.production.toml", "[http]", "max_delay = \"3s\"\n[http]");
    let report = shop.rehearse("", ANNOUNCE);
    assert_has(&report.assert_problems(&["settings_refused"]), &["shutdown.max_delay"]);
    assert!(report.by_phase("jobs_left")[3..].iter().all(|left| **left != 0));
}
