//! pm2's ecosystem files, in JavaScript, JSON or YAML. JavaScript is read here, and never run.

use std::{path::Path, ptr, rc::Rc, time::Duration};

use super::{Reading, command_of, likeliest};
use crate::{
    format::{Data, Node, javascript, yaml},
    model::{
        Command, Deployment, Doubt, Files, Form, Grace, Manager, Pm2App, Process, TimeUnit, Value,
        Variables,
    },
    source::{Source, within},
    survey::Kind,
};

const DEFAULT_KILL: Duration = Duration::from_millis(1600);

pub(super) fn read(reading: &Reading<'_>) -> Vec<Deployment> {
    reading.files(Kind::Ecosystem).iter().flat_map(|source| read_file(reading, source)).collect()
}

fn read_file(reading: &Reading<'_>, source: &Rc<Source>) -> Vec<Deployment> {
    let folder = reading.sources.root.join(source.folder());
    let parsed = if source.file_name().ends_with("js") || source.text.contains("exports") {
        javascript::exports(source, &folder).map(Some)
    } else {
        yaml::parse(source, &yaml::verbatim).map(|documents| documents.into_iter().next())
    };
    let Some(root) = reading.parsed(source, parsed).flatten() else { return Vec::new() };
    let apps = match root.data {
        Data::List(_) => root.items(),
        _ if root.has("apps") => root.list("apps"),
        _ => vec![root],
    };

    let (unknown, apps): (Vec<_>, Vec<_>) =
        apps.into_iter().partition(|app| matches!(app.data, Data::Unknown(_)));
    for app in unknown {
        let why = format!(
            "Run `node -p 'JSON.stringify(require(\"./{}\"))' | igo doctor -`.",
            source.name.display()
        );
        reading.give_up(&app.place, "only Node.js can tell which apps this has", why);
    }
    let is_alone = apps.len() == 1;
    let ours = likeliest(apps.iter().map(|app| (likeness(reading, app, is_alone), app)).collect());
    if !apps.iter().any(|app| app.has("script")) {
        reading.pass_over(source);
    }
    for app in apps.iter().filter(|app| !ours.iter().any(|own| ptr::eq(*own, *app))) {
        reading.doubt_namesake("", app);
    }
    ours.into_iter().map(|app| deployment(reading, &folder, app)).collect()
}

/// How much `app` looks like ours. `is_alone` says that its file has no other app.
fn likeness(reading: &Reading<'_>, app: &Node, is_alone: bool) -> u8 {
    let script = app.text("script");
    let is_named =
        script.split(' ').chain([&*app.text("name")]).any(|word| reading.names_the_app(word));
    let is_javascript =
        [".js", ".mjs", ".cjs", ".ts", "npm"].iter().any(|end| script.ends_with(end));
    if is_javascript {
        0
    } else if is_named {
        2
    } else if variables(app).set.contains_key("IGO_ENV") || (is_alone && app.has("script")) {
        1
    } else {
        0
    }
}

fn deployment(reading: &Reading<'_>, folder: &Path, app: &Node) -> Deployment {
    let truth = |value: Value<String>| value.read("true or false", |text| text.parse().ok());
    let own = Pm2App {
        wait_ready: app.field("wait_ready", truth),
        exec_mode: app.value("exec_mode"),
        instances: app.value("instances"),
        has_own_ports: app.has("increment_var"),
        shutdown_with_message: app.field("shutdown_with_message", truth),
        signals_children: !app.value("treekill").is("false"),
    };
    let cwd = app.value("cwd").or(Value::at(".".into(), &app.place, Form::Derived));
    let folder = cwd.known().and_then(|cwd| within(Some(folder), cwd));
    let files = match &folder {
        Some(folder) if folder.starts_with(&reading.sources.root) => Files {
            known: reading.copies(Path::new(""), &reading.sources.root).into_iter().collect(),
            ..Files::default()
        },
        _ => reading.host_files(),
    };
    let process = Process {
        command: command(app),
        variables: variables(app),
        folder,
        files,
        programs: None,
        stop_signal: Value::Absent,
    };
    let milliseconds =
        |text: String| Duration::try_from_secs_f64(text.parse::<f64>().ok()? / 1000.0).ok();
    let field =
        app.field("kill_timeout", |value| value.read("a number of milliseconds", milliseconds));
    Deployment {
        grace: Some(Grace {
            field,
            default: DEFAULT_KILL,
            unit: TimeUnit::Milliseconds,
            spent: Value::Absent,
        }),
        ..Deployment::new(Manager::Pm2(Box::new(own)), app.place.clone(), process)
    }
}

/// Returns the app's command. pm2 passes a `script` that contains a space to `bash -c`. If the
/// script is a single command, bash replaces itself with it, so no shell remains.
fn command(app: &Node) -> Value<Command> {
    app.value("script").and_then(|script, origin| {
        let mut words = if script.contains([';', '&', '|']) {
            vec!["bash".into(), "-c".into(), script]
        } else {
            shlex::split(&script).unwrap_or_default()
        };
        if let Value::Known(arguments, _) = command_of(app.child("args")) {
            words.extend(arguments.words);
        }
        Value::at(Command::new(words), &origin.place, Form::Derived)
    })
}

/// Returns the variables that `pm2 start --env production` would set.
fn variables(app: &Node) -> Variables {
    let mut variables = Variables::default();
    let maps = ["env", "env_production"].iter().filter_map(|key| app.child(key));
    for (name, value) in maps.flat_map(|map| map.entries()) {
        match name {
            Some(name) => variables.insert(name, value.scalar()),
            None => {
                let reason = "only Node.js can tell which variables this sets";
                variables.add_unread(Doubt::new(&value.place, reason));
            }
        }
    }
    variables
}
