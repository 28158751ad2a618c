//! `igo migration`.

use crate::folder::{Folder, assert_has};

#[test]
fn the_next_file_gets_the_next_number_with_the_same_padding() {
    let project = Folder::project("");
    assert_has(&project.succeed("migration add user-names"), "migrations/V2__add_user_names.sql");
    assert!(
        project
            .read("migrations/V2__add_user_names.sql")
            .lines()
            .all(|line| line.starts_with("--"))
    );
    project.write("migrations/V0009__padded.sql", "");
    assert_has(&project.succeed("migration next"), "migrations/V0010__next.sql");

    assert_has(&project.fail("migration ../escape"), "letters, digits");
    project.write("migrations/V2147483647__last.sql", "");
    assert_has(&project.fail("migration more"), "2147483647 at most");
}
