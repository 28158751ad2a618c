//! Settings, read from real files.

use std::{collections::BTreeMap, fs, time::Duration};

use igo_core::{
    Config, Result,
    config::{Secret, duration},
};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Http {
    port: u16,
    code: String,
    open: bool,
    limit: Option<u32>,
    tags: Vec<u8>,
    #[serde(deserialize_with = "duration")]
    wait: Duration,
}

fn load(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Config> {
    let folder = tempfile::tempdir()?;
    fs::create_dir(folder.path().join("sub"))?;
    for (name, text) in files {
        fs::write(folder.path().join(name), text)?;
    }
    Config::load_from(folder.path(), variables.iter().copied())
}

fn http(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Http> {
    load(files, variables)?.section("http")
}

fn refusal(files: &[(&str, &str)], variables: &[(&str, &str)]) -> String {
    format!("{:#}", http(files, variables).unwrap_err())
}

#[test]
fn later_sources_win() {
    let files =
        [("igo.toml", "http = { port = 1, code = 'base' }"), ("igo.live.toml", "http.port = 2")];
    let variables = [("IGO_ENV", "live"), ("PORT", "3"), ("IGO_HTTP__PORT", "4")];
    for count in 0..=3 {
        let http = http(&files, &variables[..count]).unwrap();
        assert_eq!((usize::from(http.port), http.code.as_str()), (count + 1, "base"));
    }
}

#[test]
fn a_variable_is_typed_by_the_field_that_reads_it() {
    for code in ["007", "true", "[a]", "1e3", "", "\"quoted\""] {
        let variables =
            [("IGO_HTTP__CODE", code), ("IGO_HTTP__OPEN", "true"), ("IGO_HTTP__LIMIT", "12")];
        let expected = Http { code: code.into(), open: true, limit: Some(12), ..Http::default() };
        assert_eq!(http(&[], &variables).unwrap(), expected);
    }
}

#[test]
fn durations_have_units_or_are_milliseconds() {
    for (text, millis) in [
        ("'5s'", 5000),
        ("'250ms'", 250),
        ("1500", 1500),
        ("'1500'", 1500),
        ("'1.5s'", 1500),
        ("0", 0),
    ] {
        let file = format!("http.wait = {text}");
        assert_eq!(http(&[("igo.toml", &file)], &[]).unwrap().wait, Duration::from_millis(millis));
    }
    for text in ["-1", "'soon'", "1.5", "'100000years'", "9223372036854775807", "true"] {
        let message = refusal(&[("igo.toml", &format!("http.wait = {text}"))], &[]);
        assert!(
            message.contains("http.wait") && message.contains("a duration such as"),
            "{message}"
        );
    }
}

#[test]
fn errors_name_the_key_and_its_source_and_never_the_value() {
    let variable = refusal(&[], &[("PORT", "hunter2")]);
    assert_eq!(variable, "setting http.port (from PORT): expected a whole number from 0 to 65535");
    let unknown = refusal(&[], &[("IGO_HTTP__Prot", "hunter2")]);
    assert_eq!(unknown, "setting http.prot (from IGO_HTTP__Prot): unknown key");
    for (text, naming) in [
        ("http.port = 70000", "http.port (from /"),
        ("http.tags = [1, 'hunter2']", "http.tags.1 (from /"),
        ("http = 'hunter2'", "http (from /"),
        ("[http]\n\ncode = hunter2", "igo.toml, line 3"),
    ] {
        let message = refusal(&[("igo.toml", text)], &[]);
        assert!(message.contains(naming) && !message.contains("hunter2"), "{message}");
    }
    let config = load(&[], &[("DATABASE_URL", "hunter2"), ("IGO_DB__MAIN__PORT", "x")]).unwrap();
    assert!(!format!("{config:?}").contains("hunter2"));
    let nested = config.section::<Http>("db.main").unwrap_err().to_string();
    assert!(nested.starts_with("setting db.main.port (from IGO_DB__MAIN__PORT)"), "{nested}");
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    assert_eq!(http(&[("igo.toml", "\u{feff}[http]\r\nport = 8\r\n")], &[]).unwrap().port, 8);
}

#[test]
fn files_are_read_beside_igo_config_which_must_exist() {
    let files = [
        ("igo.toml", "http.port = 1"),
        ("sub/a.toml", "http.code = 'a'"),
        ("sub/igo.live.toml", "http.port = 2"),
    ];
    let found = http(&files, &[("IGO_CONFIG", "sub/a.toml"), ("IGO_ENV", "live")]).unwrap();
    assert_eq!((found.port, found.code.as_str()), (2, "a"));
    assert!(refusal(&files, &[("IGO_CONFIG", "sub/b.toml")]).contains("does not exist"));
}

#[test]
fn what_platforms_inject_is_no_setting() {
    let variables =
        [("IGO_PORT", "tcp://10.0.0.1:80"), ("IGO_HTTP_SERVICE_PORT", "80"), ("PORT", "")];
    assert!(load(&[], &variables).unwrap().entries().is_empty());
}

#[test]
fn an_endless_file_is_refused() {
    assert!(refusal(&[], &[("IGO_CONFIG", "/dev/zero")]).contains("larger than 1 MiB"));
}

#[test]
fn an_empty_variable_is_unset_unless_its_setting_takes_the_empty_text() {
    let files = [("igo.toml", "http = { port = 1, code = 'base', wait = '2s' }")];
    let names =
        ["PORT", "CODE", "OPEN", "LIMIT", "TAGS", "WAIT"].map(|key| format!("IGO_HTTP__{key}"));
    let variables = names.each_ref().map(|name| (name.as_str(), ""));
    let expected = Http { port: 1, wait: Duration::from_secs(2), ..Http::default() };
    assert_eq!(http(&files, &variables).unwrap(), expected);

    assert!(refusal(&[], &[("IGO_HTTP__PROT", "")]).contains("unknown key"));
    let bad_below = refusal(&[("igo.toml", "http.port = 'x'")], &variables);
    assert!(bad_below.contains("igo.toml") && !bad_below.contains("IGO_"), "{bad_below}");
}

#[test]
fn text_that_must_not_be_empty_is_refused_in_a_file_and_unset_in_a_variable() {
    #[derive(Debug, Deserialize)]
    struct Mail {
        #[serde(default, deserialize_with = "igo_core::config::non_empty")]
        relay: Option<String>,
    }
    let relay = |file, variable| {
        let config = load(&[("igo.toml", file)], &[("IGO_MAIL__RELAY", variable)])?;
        config.section::<Mail>("mail").map(|mail| mail.relay)
    };
    assert_eq!(relay("", "").unwrap(), None);
    assert_eq!(relay("", "007").unwrap().unwrap(), "007");
    assert_eq!(relay("mail.relay = 'a'", "").unwrap().unwrap(), "a");
    assert!(relay("mail.relay = ''", "").unwrap_err().to_string().contains("not empty"));
}

#[test]
fn an_error_deep_in_a_nested_section_names_its_key_in_order() {
    type Nested = BTreeMap<String, BTreeMap<String, u8>>;
    let error = Config::default().set("a.b.c.d", "x").section::<Nested>("a.b").unwrap_err();
    assert!(error.to_string().starts_with("setting a.b.c.d "), "{error}");
}

#[test]
fn a_variable_can_hold_a_list() {
    for (text, tags) in [
        ("1,2", vec![1, 2]),
        (" 1 , 2,", vec![1, 2]),
        ("7", vec![7]),
        ("[1, 2]", vec![1, 2]),
        ("[]", vec![]),
    ] {
        let found = http(&[("igo.toml", "http.tags = [9, 9, 9]")], &[("IGO_HTTP__TAGS", text)]);
        assert_eq!(found.unwrap().tags, tags, "{text}");
    }
    let message = refusal(&[], &[("IGO_HTTP__TAGS", "1,hunter2")]);
    assert!(
        message.contains("http.tags.1 (from IGO_HTTP__TAGS)") && !message.contains("hunter2"),
        "{message}"
    );

    for (text, hosts) in [("007,[::1]:80", ["007", "[::1]:80"]), (r#"["a,b", "c"]"#, ["a,b", "c"])]
    {
        let found: Vec<String> = Config::default().set("a.hosts", text).section("a.hosts").unwrap();
        assert_eq!(found, hosts);
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bank {
    pin: Secret,
    key: Option<String>,
    key_file: Option<String>,
}

/// The files must outlive the loading, since they are opened only when a section is read.
fn with_files<T>(text: &str, variables: &[(&str, &str)], read: impl FnOnce(Config) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("value"), text).unwrap();
    read(Config::load_from(folder.path(), variables.iter().copied()).unwrap())
}

#[test]
fn a_file_variable_gives_the_value_without_its_last_line_end() {
    for (text, pin) in [("007\n", "007"), ("\u{feff}007\r\n", "007"), (" a\nb\n\n", " a\nb\n")] {
        let bank: Bank =
            with_files(text, &[("IGO_BANK__PIN_FILE", "value")], |config| config.section("bank"))
                .unwrap();
        assert_eq!(bank.pin.expose(), pin);
        assert!(format!("{bank:?}").contains("pin: Secret(***)"));
    }
    for variables in [
        &[("PORT_FILE", "value")][..],
        &[("PORT", "1"), ("IGO_HTTP__PORT_FILE", "value")],
        &[("IGO_HTTP__PORT", ""), ("IGO_HTTP__PORT_FILE", "value")],
        &[("IGO_HTTP__PORT", "8"), ("IGO_HTTP__PORT_FILE", "value")],
        &[("IGO_HTTP__PORT", "8"), ("IGO_HTTP__PORT_FILE", ""), ("RUST_LOG_FILE", "app.log")],
    ] {
        with_files("8\n", variables, |config| {
            assert_eq!(config.section::<Http>("http").unwrap().port, 8, "{variables:?}");
            assert_eq!(config.section::<BTreeMap<String, u16>>("http").unwrap()["port"], 8);
            // When a key is read by itself, `port_file` may be a setting of its own. The file then
            // counts only if the key has no other value.
            let alone = if variables.contains(&("PORT", "1")) { 1 } else { 8 };
            assert_eq!(config.section::<u16>("http.port").unwrap(), alone, "{variables:?}");
            assert_eq!(config.set("http.port", 0).section::<Http>("http").unwrap().port, 0);
        });
    }
    let listed = with_files("1\n2\n", &[("IGO_HTTP__TAGS_FILE", "value")], |config| {
        config.section::<Http>("http")
    });
    assert_eq!(listed.unwrap().tags, [1, 2]);
    // Here the path itself is first tried as a list.
    type Pairs = BTreeMap<String, (String, String)>;
    let pairs =
        with_files("1,2", &[("IGO_A__B_FILE", "value")], |config| config.section::<Pairs>("a"));
    assert_eq!(pairs.unwrap()["b"], ("1".into(), "2".into()));
}

#[test]
fn a_setting_that_has_the_longer_name_gets_the_path() {
    let variables = [("IGO_BANK__PIN", "1"), ("IGO_BANK__KEY_FILE", "nowhere")];
    let bank: Bank = with_files("", &variables, |config| config.section("bank")).unwrap();
    assert_eq!((bank.key, bank.key_file.as_deref()), (None, Some("nowhere")));
}

#[test]
fn a_bad_file_variable_is_named_and_no_value_is_shown() {
    for (variables, part) in [
        (&[("IGO_HTTP__CODE_FILE", "hunter2")][..], "the file that IGO_HTTP__CODE_FILE names"),
        (&[("IGO_HTTP__CODE_FILE", "/dev/zero")], "larger than 1 MiB"),
        (&[("IGO_HTTP__PORT_FILE", "value")], "http.port (from IGO_HTTP__PORT_FILE): expected"),
        (&[("IGO_HTTP__CODE", "x"), ("IGO_HTTP__CODE_FILE", "value")], "are both set"),
        (&[("IGO_HTTP__CDOE_FILE", "value")], "(from IGO_HTTP__CDOE_FILE): unknown key"),
    ] {
        let error =
            with_files("hunter2", variables, |config| config.section::<Http>("http")).unwrap_err();
        let message = format!("{error:#}");
        assert!(message.contains(part) && !message.contains("hunter2"), "{message}");
    }
    assert!(refusal(&[("igo.toml", "http.code_file = 'igo.toml'")], &[]).contains("unknown key"));
}

#[test]
fn a_missing_setting_is_not_sent_to_a_committed_file_first() {
    let message = Config::default().section::<Bank>("bank").unwrap_err().to_string();
    assert!(message.contains("IGO_BANK__PIN, which in development can go in .env"), "{message}");
}

#[test]
fn a_flag_is_written_in_any_of_the_usual_ways() {
    for (text, open) in [("TRUE", true), ("yes", true), ("1", true), ("Off", false), ("0", false)] {
        assert_eq!(http(&[], &[("IGO_HTTP__OPEN", text)]).unwrap().open, open, "{text}");
    }
    assert!(http(&[("igo.toml", "http.open = 1")], &[]).unwrap().open);
    assert!(refusal(&[], &[("IGO_HTTP__OPEN", "2")]).ends_with("expected true or false"));
}

#[test]
fn a_section_can_hold_whatever_serde_can_describe() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Backoff {
        Off,
        Fixed { seconds: u8 },
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Limits {
        #[serde(deserialize_with = "duration")]
        wait: Duration,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Shop {
        ratio: f64,
        offset: i8,
        opens: toml::value::Datetime,
        steps: Vec<Backoff>,
        #[serde(flatten)]
        limits: Limits,
    }

    let file = "shop = { opens = 2030-01-02, steps = ['off', { fixed.seconds = '3' }] }";
    let variables =
        [("IGO_SHOP__RATIO", "0.1"), ("IGO_SHOP__OFFSET", " -2"), ("IGO_SHOP__WAIT", "5s")];
    let shop: Shop = load(&[("igo.toml", file)], &variables).unwrap().section("shop").unwrap();
    let expected = Shop {
        ratio: 0.1,
        offset: -2,
        opens: "2030-01-02".parse().unwrap(),
        steps: vec![Backoff::Off, Backoff::Fixed { seconds: 3 }],
        limits: Limits { wait: Duration::from_secs(5) },
    };
    assert_eq!(shop, expected);
}
