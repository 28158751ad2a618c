//! Where process-wide state and `unsafe` may be.

use super::source::libraries;

fn library_modules_with(words: &[&str]) -> Vec<String> {
    libraries().iter().flat_map(|library| library.modules_with(words)).collect()
}

#[test]
fn only_process_modules_touch_the_process() {
    let mut found = library_modules_with(&[
        "set_global_",
        "global::set_",
        ".install_recorder",
        "install_default",
        "set_hook",
        "signal_hook",
    ]);
    found.retain(|module| !module.contains("::process"));
    assert_eq!(found, ["igo-core::tls::crypto"]);
}

#[test]
fn unsafe_code_stands_only_where_the_page_says() {
    let mut found = library_modules_with(&["allow(unsafe_code)"]);
    found.retain(|module| !module.starts_with("igo-core::process"));
    assert_eq!(found, ["igo-http::connection::kernel"]);
}
