//! Compose files, with their overrides, `extends`, variables and environment files.

use std::{collections::BTreeMap, path::Path, rc::Rc, time::Duration};

use igo_project::DOTENV;

use super::{
    Reading, command_of, dockerfile,
    image::{Build, Image},
    likeliest,
};
use crate::{
    finding::Finding,
    format::{
        Data, Node,
        interpolate::{Lookup, expand},
        lines::{self, Assignment},
        yaml,
    },
    model::{
        Deployment, Doubt, Form, Grace, Manager, Origin, Process, Route, TimeUnit, Value, Variables,
    },
    source::{Source, normalize, within},
    survey::Kind,
};

/// The files that Compose reads by itself, in its order of preference.
const BASES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const GRACE: &str = "stop_grace_period";
const DEFAULT_GRACE: Duration = Duration::from_secs(10);
const MAX_EXTENDS: usize = 10;

pub(super) fn read(reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
    let files = reading.files(Kind::Compose);
    let files: Vec<_> = files.iter().filter_map(|source| parse(reading, source)).collect();
    let mut deployments = Vec::new();
    for stack in files.iter().filter_map(|file| Stack::of(file, &files)) {
        deployments.extend(stack.read(reading, image));
    }
    deployments
}

/// Compose files that are applied in order.
struct Stack<'a> {
    files: Vec<&'a Node>,
    /// A base file in the same folder, which may or may not be used with them.
    beside: Option<&'a Node>,
}

impl<'a> Stack<'a> {
    /// Returns the stack that `file` stands for, or `None` if it is only a part of another's.
    fn of(file: &'a Node, all: &'a [Node]) -> Option<Self> {
        let folder = file.place.source.folder();
        let neighbours = || all.iter().filter(|other| other.place.source.folder() == folder);
        let base = BASES.iter().find_map(|name| neighbours().find(|other| name_of(other) == *name));
        match base {
            Some(base) if Rc::ptr_eq(&base.place.source, &file.place.source) => {
                // If a production file is layered on the base file, the base alone is for
                // development, so skip it.
                if neighbours()
                    .any(|other| name_of(other).contains("prod") && is_partial(other, base))
                {
                    return None;
                }
                let mut files = vec![base];
                files.extend(neighbours().find(|other| is_override(other)));
                Some(Self { files, beside: None })
            }
            _ if all.iter().any(|other| extends(other, file)) => None,
            Some(_) if is_override(file) => None,
            Some(base) if is_partial(file, base) => {
                Some(Self { files: vec![base, file], beside: None })
            }
            beside => Some(Self { files: vec![file], beside }),
        }
    }

    fn read(&self, reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
        let mut services = BTreeMap::<_, Service>::new();
        for file in &self.files {
            for (name, node) in file.named("services") {
                services.entry(name).or_default().add(reading, file, node, 0);
            }
        }
        let folder = self.files[0].place.source.folder();
        let mut candidates = Vec::new();
        for (name, service) in &services {
            let built = service.image(reading, folder);
            let likeness = service.likeness(reading, folder, name, built.as_ref());
            let image =
                built.as_ref().unwrap_or(image).or_unknown(reading, &service.layers[0].place);
            candidates.push((likeness, (name, service, image)));
        }

        let mut deployments = Vec::new();
        for (name, service, image) in likeliest(candidates) {
            let mut deployment = service.deployment(reading, folder, &image);
            let environment = deployment.process.variables.get("IGO_ENV");
            if self.is_for_development()
                && (environment.is("development") || environment.is("test"))
                && let Some(place) = environment.place()
            {
                let what = "this is for development, and is left alone";
                reading.report(Finding::note("environment", place, what));
                continue;
            }
            self.doubt_grace_from_beside(name, &mut deployment);
            deployments.push(deployment);
        }
        deployments
    }

    fn is_for_development(&self) -> bool {
        let hints = ["dev", "local", "test", "override"];
        self.files.iter().any(|file| hints.iter().any(|hint| name_of(file).contains(hint)))
    }

    /// Makes the grace period of the service `name` unknown if only the file beside sets it.
    fn doubt_grace_from_beside(&self, name: &str, deployment: &mut Deployment) {
        let inherited =
            self.beside.and_then(|base| base.get("services")?.child(name)?.child(GRACE));
        if let Some(inherited) = inherited
            && let Some(grace) = &mut deployment.grace
            && grace.field.value.is_absent()
        {
            let why = format!(
                "only {} sets it. If the two are used together, run \
                 `docker compose -f … -f … config | igo doctor -`",
                inherited.place
            );
            grace.field.value = Value::unknown(&deployment.place, why);
        }
    }
}

fn name_of(file: &Node) -> &str {
    file.place.source.file_name()
}

fn is_override(file: &Node) -> bool {
    name_of(file).contains("compose.override.")
}

/// Whether a service in `file` extends one in `base`.
fn extends(file: &Node, base: &Node) -> bool {
    file.named("services")
        .iter()
        .any(|(_, service)| service.text("extends.file").ends_with(name_of(base)))
}

/// Whether `file` only makes sense on top of `base`.
fn is_partial(file: &Node, base: &Node) -> bool {
    file.named("services").iter().any(|(name, service)| {
        let is_whole = ["image", "build", "extends"].iter().any(|key| service.has(key));
        !is_whole && base.get("services").is_some_and(|services| services.child(name).is_some())
    })
}

fn parse(reading: &Reading<'_>, source: &Rc<Source>) -> Option<Node> {
    let dotenv = match reading.sources.open(&source.folder().join(DOTENV)) {
        Ok(dotenv) if source.is_file() => lines::assignments(&dotenv),
        _ => Vec::new(),
    };
    let look_up = |name: &str| {
        let line = dotenv.iter().rfind(|line| line.name == name);
        match line.map(Assignment::unquoted) {
            Some(value) if value.contains('$') => Lookup::Unknown,
            Some(value) => Lookup::Set(value.into()),
            None => Lookup::Unset,
        }
    };
    let scalar = |text: &str| match expand(text, &look_up) {
        Ok(text) => Data::Text(text.into()),
        Err(_) if is_partly_known(text) => Data::Text(text.into()),
        Err(reason) => Data::Unknown(reason.into()),
    };
    reading.parsed(source, yaml::parse(source, &scalar))?.into_iter().next()
}

/// In `NAME=${VALUE}` and `${PUBLISHED}:3000`, the half without a variable is still useful.
fn is_partly_known(text: &str) -> bool {
    let has_known_end = text.contains(['=', ':']) && !text.ends_with('}');
    let has_known_name = text.split_once('=').is_some_and(|(name, _)| !name.contains('$'));
    has_known_end || has_known_name
}

/// The definitions of one service. A later definition overrides or extends an earlier one.
#[derive(Default)]
struct Service {
    layers: Vec<Node>,
}

impl Service {
    fn add(&mut self, reading: &Reading<'_>, file: &Node, node: Node, depth: usize) {
        if let Some(extends) = node.child("extends") {
            let name = extends.scalar().known().cloned().unwrap_or_else(|| extends.text("service"));
            let other = match extends.text("file").as_str() {
                "" => Some(file.clone()),
                path => {
                    let source = reading.sources.open(&file.place.source.folder().join(path));
                    source.ok().and_then(|source| parse(reading, &source))
                }
            };
            if depth < MAX_EXTENDS
                && let Some(other) = other
                && let Some(base) = other.get("services").and_then(|services| services.child(&name))
            {
                self.add(reading, &other, base.at_most(Form::Shared), depth + 1);
            } else {
                let reason = "the service that this extends was not found";
                self.layers.push(extends.with(Data::Unknown(reason.into())));
            }
        }
        self.layers.push(node);
    }

    /// How much the service `name` looks like the app. `built` is the image that it builds.
    fn likeness(
        &self,
        reading: &Reading<'_>,
        folder: &Path,
        name: &str,
        built: Option<&Image>,
    ) -> u8 {
        let names_app = reading.names_the_app(name)
            || self.value("image").known().is_some_and(|image| reading.names_the_app(image));
        let is_app = match built {
            Some(image) => image.is_the_app(reading) || (names_app && image.place.is_none()),
            None => names_app,
        };
        let mut variables = Variables::default();
        self.add_variables(reading, folder, &mut variables);
        if is_app { 2 } else { u8::from(variables.set.contains_key("IGO_ENV")) }
    }

    /// The definitions' nodes for `key`, since the last `!reset` or `!override`.
    fn all(&self, key: &str) -> Vec<Node> {
        let mut kept = Vec::new();
        for node in self.layers.iter().filter_map(|layer| layer.get(key)) {
            match node.tag.as_deref() {
                Some("reset") => kept.clear(),
                Some("override") => kept = vec![node],
                _ => kept.push(node),
            }
        }
        kept
    }

    fn value(&self, key: &str) -> Value<String> {
        self.all(key).pop().map_or(Value::Absent, |node| node.scalar())
    }

    fn items(&self, key: &str) -> Vec<Node> {
        let items =
            |node: Node| if matches!(node.data, Data::Text(_)) { vec![node] } else { node.items() };
        self.all(key).into_iter().flat_map(items).collect()
    }

    /// Adds the variables under `key`, which is a map or a list of `NAME=value`. A name without a
    /// value takes its value from the shell, and so is unknown.
    fn assign(&self, key: &str, variables: &mut Variables) {
        const FROM_SHELL: &str = "this comes from the shell";
        for node in self.all(key) {
            for (name, value) in node.entries() {
                let Some(name) = name else {
                    variables.add_unread(Doubt::new(&value.place, "these variables are not known"));
                    continue;
                };
                if value.tag.as_deref() == Some("reset") {
                    variables.set.remove(&name);
                    continue;
                }
                let from_shell = Value::unknown(&value.place, FROM_SHELL);
                match value.scalar() {
                    Value::Known(text, _) if text.contains("${") => {
                        variables.insert(name, from_shell)
                    }
                    written => variables.insert(name, written.or(from_shell)),
                }
            }
            for item in node.items() {
                let Data::Text(text) = &item.data else { continue };
                let from_shell = Value::unknown(&item.place, FROM_SHELL);
                match text.split_once('=') {
                    Some((name, value)) if !value.contains('$') => {
                        variables.insert(name, Value::at(value.into(), &item.place, Form::Derived));
                    }
                    Some((name, _)) => variables.insert(name, from_shell),
                    None => variables.insert(&**text, from_shell),
                }
            }
        }
    }

    fn add_variables(&self, reading: &Reading<'_>, folder: &Path, variables: &mut Variables) {
        for file in self.items("env_file") {
            let path = file.value("path").or(file.scalar());
            let Some(source) =
                path.known().and_then(|path| reading.sources.open(&folder.join(path)).ok())
            else {
                let doubt = Doubt::new(&file.place, "this file of variables is not in the project");
                if file.value("required").is("false") {
                    variables.secrets = Some(doubt);
                } else {
                    variables.add_unread(doubt);
                }
                continue;
            };
            for line in lines::assignments(&source) {
                let value = match expand(line.unquoted(), &|_| Lookup::Unset) {
                    Ok(value) => Value::at(value, &line.place, Form::Derived),
                    Err(reason) => Value::unknown(&line.place, reason),
                };
                variables.insert(&line.name, value);
            }
        }
        self.assign("environment", variables);
    }

    /// The image that the service builds, if it builds one.
    fn image(&self, reading: &Reading<'_>, folder: &Path) -> Option<Image> {
        let written = self.all("build").pop()?;
        let text =
            |key, default: &str| self.value(key).known().map_or(default.to_owned(), Clone::clone);
        let context =
            written.scalar().known().cloned().unwrap_or_else(|| text("build.context", "."));
        let context = reading.sources.name_of(&normalize(&folder.join(context)));
        let mut arguments = Variables::default();
        self.assign("build.args", &mut arguments);
        let dockerfile =
            reading.sources.open(&context.join(text("build.dockerfile", "Dockerfile"))).ok();
        let build = Build { context, target: text("build.target", ""), arguments: arguments.set };
        let image = dockerfile.and_then(|source| dockerfile::build(reading, &source, &build).ok());
        Some(image.unwrap_or_default())
    }

    fn deployment(&self, reading: &Reading<'_>, folder: &Path, image: &Image) -> Deployment {
        let last = self.layers.last().expect("a service has a definition");
        let entrypoint = command_of(self.all("entrypoint").pop());
        let command = command_of(self.all("command").pop());
        let mut process = image.run(entrypoint, command);
        self.add_variables(reading, folder, &mut process.variables);
        process.stop_signal = self.value("stop_signal").or(process.stop_signal);
        match self.value("working_dir") {
            Value::Absent => {}
            folder => process.folder = folder.known().and_then(|folder| within(None, folder)),
        }
        self.mount(reading, folder, &mut process);

        let mut deployment = Deployment::new(Manager::Compose, last.place.clone(), process);
        deployment.grace = Some(self.grace(last));
        if !self.value("network_mode").is("host") {
            let ports = [self.items("ports"), self.items("expose")].concat();
            let targets = ports.iter().filter_map(target).collect();
            deployment.routes.push(Route {
                verb: "this publishes".into(),
                targets,
                section: "http",
                other_listener: None,
            });
        }
        deployment
    }

    /// `last` is the definition to which a fix adds the key.
    fn grace(&self, last: &Node) -> Grace {
        let period =
            self.value(GRACE).read("a duration", |text| humantime::parse_duration(&text).ok());
        let mut field = last.field(GRACE, |_| period);
        if !self.all(GRACE).is_empty() {
            field.gap = None;
        }
        let spent = match self.all("pre_stop").pop() {
            Some(hook) => Value::unknown(&hook.place, "a pre_stop hook takes an unknown time"),
            None => Value::Absent,
        };
        Grace { field, default: DEFAULT_GRACE, unit: TimeUnit::SecondsWithSuffix, spent }
    }

    fn mount(&self, reading: &Reading<'_>, folder: &Path, process: &mut Process) {
        for volume in [self.items("volumes"), self.items("configs")].concat() {
            let short = volume.scalar().known().cloned().unwrap_or_default();
            let (from, to) = match short.split(':').collect::<Vec<_>>()[..] {
                [from, to, ..] => (from.to_owned(), to.to_owned()),
                _ => (volume.text("source"), volume.text("target")),
            };
            let Some(to) = within(None, &to) else { continue };
            let doubt = Doubt::new(&volume.place, "it is not known what this mount holds");
            process.files.cover(&to, doubt);
            let is_bind_mount = from.starts_with(['.', '/']);
            if !is_bind_mount {
                continue;
            }
            let copies = reading.copies(&reading.sources.name_of(&folder.join(&from)), &to);
            if !copies.is_empty() {
                process.files.opaque.pop();
                process.files.known.extend(copies);
            }
        }
    }
}

/// The container's side of `[HOST:]PUBLISHED:TARGET[/tcp]`, or of its long form.
/// Returns `None` for a UDP port.
fn target(port: &Node) -> Option<Value<u16>> {
    if let Data::Map(_) = port.data {
        if port.value("protocol").is("udp") {
            return None;
        }
        return Some(port.value("target").port());
    }
    let last_part = |text: String, Origin { place, form }: Origin| {
        let text = text.trim_end_matches("/tcp");
        let start = text.rfind(':').map_or(0, |colon| colon + 1);
        let place = if form == Form::Derived { place } else { place.part(start..text.len()) };
        Value::at(text[start..].to_owned(), &place, form)
    };
    let written = port.scalar();
    if written.known().is_some_and(|text| text.ends_with("/udp")) {
        return None;
    }
    Some(written.and_then(last_part).port())
}
