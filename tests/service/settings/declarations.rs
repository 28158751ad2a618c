//! The declarations of the settings, held against the manual and the conventional variables.

use igo_core::{
    __private::declared::{self, Setting},
    Config,
};

fn all() -> Vec<Setting> {
    let files = [
        include_str!("../../../igo-core/src/settings.toml"),
        include_str!("../../../igo-http/src/settings.toml"),
        include_str!("../../../igo-telemetry/src/settings.toml"),
        include_str!("../../../igo-db/src/settings.toml"),
        include_str!("../../../igo-cache/src/settings.toml"),
        include_str!("../../../igo-jobs/src/settings.toml"),
    ];
    files.into_iter().flat_map(declared::parse).collect()
}

#[test]
fn the_manuals_table_is_exactly_the_declarations() {
    let code =
        |text: &Option<String>| text.as_ref().map(|it| format!("`{it}`")).unwrap_or_default();
    let row = |Setting { key, default, variable, help, .. }: Setting| {
        let key = key.replace('*', "<name>");
        format!("| `{key}` | {} | {} | {help} |", code(&default), code(&variable))
    };
    let expected: Vec<_> = all().into_iter().map(row).collect();
    let manual =
        include_str!("../../../docs/settings.md").lines().filter(|it| it.starts_with("| `"));
    assert!(manual.eq(&expected), "docs/settings.md should have:\n{}", expected.join("\n"));
}

#[test]
fn each_conventional_variable_sets_the_key_that_declares_it() {
    let (folder, mut found) = (tempfile::tempdir().unwrap(), 0);
    for Setting { key, variable, .. } in all() {
        let Some(variable) = variable else { continue };
        let config = Config::load_from(&folder, [(variable, "1")]).unwrap();
        assert!(config.entries().keys().eq([&key.replace('*', "main")]));
        found += 1;
    }
    assert_eq!(found, 4);
}
