//! A request in the log: its id, its access line, and an app's own layer beside them.

use std::collections::HashSet;

use igo_tests::{Reply, Wire, assert_has, get};
use serde_json::json;

use crate::fixtures::{Specimen, line};

const ACCESS_LOG: (&str, &str) = ("IGO_HTTP__ACCESS_LOG", "true");
const REQUEST_ID: (&str, &str) = ("IGO_HTTP__REQUEST_ID", "true");
const JSON: (&str, &str) = ("IGO_LOG__FORMAT", "json");

fn ask_with_id(specimen: &Specimen, path: &str, id: &str) -> Reply {
    let mut client = Wire::connect(specimen.address());
    client.send(format!("GET {path} HTTP/1.1\r\nx-request-id: {id}\r\n\r\n"));
    client.reply().unwrap()
}

fn echoed_id(reply: &Reply) -> &str {
    reply.head.lines().find_map(|line| line.strip_prefix("x-request-id: ")).unwrap()
}

#[test]
fn the_access_line_has_a_field_for_each_fact() {
    let mut specimen = Specimen::start(&[ACCESS_LOG, REQUEST_ID, JSON]);
    ask_with_id(&specimen, "/items/a?token=hush", "abc-1");
    let log = specimen.stop();
    let access = line(&log, "GET /items/a");
    let fields = ["request_id", "method", "path", "status"].map(|name| &access[name]);
    assert_eq!(json!(fields), json!(["abc-1", "GET", "/items/a", 200]));
    assert!(access["duration_ms"].is_f64(), "{access}");
    assert!(access["peer"].is_string(), "{access}");
    assert!(!log.contains("hush"), "{log}");
}

#[test]
fn every_line_of_a_request_has_its_id() {
    let mut specimen = Specimen::start(&[ACCESS_LOG, REQUEST_ID, JSON]);
    assert_eq!(echoed_id(&ask_with_id(&specimen, "/items/a", "abc-1")), "abc-1");
    assert_eq!(echoed_id(&ask_with_id(&specimen, "/panic", "abc-2")), "abc-2");
    let log = specimen.stop();
    for (text, id) in [("looking up", "abc-1"), ("counting", "abc-1"), ("panic:", "abc-2")] {
        assert_eq!(line(&log, text)["request_id"], id);
    }
    assert_eq!(line(&log, "[shutdown:complete]").get("request_id"), None);
    assert!(log.lines().all(|line| line.matches("request_id").count() <= 1), "{log}");
    assert!(!log.contains("otel."), "{log}");
}

#[test]
fn the_text_access_line_has_no_query() {
    let mut specimen = Specimen::start(&[ACCESS_LOG]);
    assert!(!get(specimen.address(), "/hello?token=hush").head.contains("x-request-id"));
    let log = specimen.stop();
    assert_has(&log, &["INFO igo::access: GET /hello status=200 duration_ms="]);
    assert!(!log.contains("hush"), "{log}");
}

#[test]
fn the_text_log_has_the_id_at_any_level() {
    let mut specimen = Specimen::start(&[REQUEST_ID, ("IGO_LOG__LEVEL", "warn,igo=info")]);
    ask_with_id(&specimen, "/items/a", "abc");
    assert_has(
        &specimen.stop(),
        &["WARN specimen::routes: looking up an item request_id=\"abc\"\n"],
    );
}

#[test]
fn an_invalid_id_is_replaced() {
    let mut specimen = Specimen::start(&[ACCESS_LOG, REQUEST_ID, JSON]);
    let mut generated = HashSet::new();
    for id in ["", "a b", "a\",\"level\":\"forged", "é", &"forged".repeat(30)] {
        let reply = ask_with_id(&specimen, "/hello", id);
        assert_eq!(echoed_id(&reply).len(), 32, "{id}");
        generated.insert(echoed_id(&reply).to_owned());
    }
    assert_eq!(generated.len(), 5);
    let log = specimen.stop();
    assert!(!log.contains("forged"), "{log}");
}

#[test]
fn a_path_cannot_break_out_of_its_field() {
    const PATH: &str = "/\"}\u{202e}\\";
    let mut specimen = Specimen::start(&[ACCESS_LOG, REQUEST_ID, JSON]);
    get(specimen.address(), PATH);
    assert_eq!(line(&specimen.stop(), "GET /\"")["path"], PATH);
}

#[test]
fn an_added_layers_filter_applies_to_that_layer_alone() {
    let mut specimen = Specimen::start(&[("SPECIMEN_LAYER", "1"), ACCESS_LOG]);
    get(specimen.address(), "/items/a");
    let log = specimen.stop();
    assert_has(&log, &["looking up an item", "GET /items/a status=200", "[shutdown:complete]"]);
    assert!(!log.contains("request{"), "{log}");
    assert_eq!(specimen.marks(), ["specimen::routes", "specimen::routes", "hook"]);
}

/// If each task's span held its predecessor's, dropping the last would overflow the stack.
#[test]
fn a_long_chain_of_tasks_keeps_the_context_of_its_request() {
    for layer in [&[][..], &[("SPECIMEN_LAYER", "1")]] {
        let mut specimen = Specimen::start(&[&[REQUEST_ID], layer].concat());
        let mut client = Wire::connect(specimen.address());
        client.send("POST /chain?id=20000 HTTP/1.1\r\nx-request-id: abc\r\n\r\n");
        client.reply().unwrap();
        drop(client);
        let line =
            "import{file=\"a.csv\"}: specimen::routes: the chain has ended request_id=\"abc\"";
        assert_has(&specimen.stop(), &[line]);
    }
}
