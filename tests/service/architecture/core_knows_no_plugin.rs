//! igo-core leaves to each plugin's crate what is about that plugin.

use super::source::crates;

#[test]
fn core_names_no_dependency_of_another_crate() {
    let core = crates().into_iter().find(|krate| krate.name == "igo-core").unwrap();
    let found = core.modules_with(&["graphile", "tokio_postgres", "tokio-postgres", "prometheus"]);
    assert!(found.is_empty(), "{found:#?}");
}
