//! Compose files, with their overrides, `extends`, variables and environment files.

use std::{collections::BTreeMap, path::Path, rc::Rc, time::Duration};

use super::{
    Reading, command_of,
    dockerfile::{Build, Image, within},
    likeliest,
};
use crate::{
    finding::{Finding, Verdict},
    format::{
        Data, Node,
        interpolate::{Lookup, expand},
        lines, yaml,
    },
    model::{
        Deployment, Doubt, Form, Grace, Manager, Origin, Process, Route, TimeUnit, Value, Variables,
    },
    source::{Place, Source, normalize},
    survey::Kind,
};

/// The files that Compose reads by itself, in its order of preference.
const BASES: [&str; 4] =
    ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const GRACE: &str = "stop_grace_period";
const MAX_EXTENDS: usize = 10;

pub(super) fn read(reading: &Reading<'_>, image: &Image) -> Vec<Deployment> {
    let files = reading.files(Kind::Compose);
    let files: Vec<_> = files.iter().filter_map(|source| parse(reading, source)).collect();
    let mut deployments = Vec::new();
    for file in &files {
        let source = &file.place.source;
        let neighbours = || files.iter().filter(|it| it.place.source.folder() == source.folder());
        let base = BASES
            .iter()
            .find_map(|name| neighbours().find(|it| it.place.source.file_name() == *name));
        let is_extended = |other: &Node| {
            other
                .named("services")
                .iter()
                .any(|(_, it)| it.text("extends.file").ends_with(source.file_name()))
        };
        let (stack, beside) = match base {
            Some(base) if Rc::ptr_eq(&base.place.source, source) => {
                // If a production file is layered on the base file, the base alone is for
                // development, so skip it.
                if neighbours()
                    .any(|it| it.place.source.file_name().contains("prod") && is_partial(it, base))
                {
                    continue;
                }
                let overrides = neighbours()
                    .filter(|it| it.place.source.file_name().contains("compose.override."));
                ([base].into_iter().chain(overrides.take(1)).collect(), None)
            }
            _ if files.iter().any(is_extended) => continue,
            Some(_) if source.file_name().contains("compose.override.") => continue,
            Some(base) if is_partial(file, base) => (vec![base, file], None),
            base => (vec![file], base),
        };
        deployments.extend(read_stack(reading, image, &stack, beside));
    }
    deployments
}

/// Whether `file` only makes sense on top of `base`.
fn is_partial(file: &Node, base: &Node) -> bool {
    file.named("services").iter().any(|(name, service)| {
        let is_whole = ["image", "build", "extends"].iter().any(|key| service.has(key));
        !is_whole && base.get("services").is_some_and(|services| services.child(name).is_some())
    })
}

fn parse(reading: &Reading<'_>, source: &Rc<Source>) -> Option<Node> {
    let dotenv =
        reading.sources.open(&source.folder().join(".env")).ok().filter(|_| source.is_file());
    let dotenv: Vec<_> = dotenv.iter().flat_map(lines::assignments).collect();
    let look_up =
        |name: &str| match dotenv.iter().rfind(|it| it.name == name).map(|it| it.unquoted()) {
            Some(value) if value.contains('$') => Lookup::Unknown,
            Some(value) => Lookup::Set(value.into()),
            None => Lookup::Unset,
        };
    let scalar = |text: &str| match expand(text, &look_up) {
        Ok(text) => Data::Text(text.into()),
        // In `NAME=${VALUE}` and `${PUBLISHED}:3000`, the half without a variable is still useful.
        Err(_)
            if text.contains(['=', ':']) && !text.ends_with('}')
                || text.split('=').next().is_some_and(|it| it != text && !it.contains('$')) =>
        {
            Data::Text(text.into())
        }
        Err(reason) => Data::Unknown(reason.into()),
    };
    reading.parsed(source, yaml::parse(source, &scalar))?.into_iter().next()
}

/// Reads Compose files that are applied in order. `beside` is a base file in the same folder, which
/// may or may not be used with them.
fn read_stack(
    reading: &Reading<'_>,
    image: &Image,
    stack: &[&Node],
    beside: Option<&Node>,
) -> Vec<Deployment> {
    let mut services = BTreeMap::<_, Service>::new();
    for file in stack {
        for (name, node) in file.named("services") {
            services.entry(name).or_default().add(reading, file, node, 0);
        }
    }
    let folder = stack[0].place.source.folder();
    let candidates = services.iter().map(|(name, service)| {
        let built = service.image(reading, folder);
        let names_it = reading.names_the_app(name)
            || service.value("image").known().is_some_and(|it| reading.names_the_app(it));
        let is_named = built.as_ref().map_or(names_it, |built| {
            built.is_the_app(reading) || names_it && built.place.is_none()
        });
        let place = &service.0[0].place;
        let image = built.unwrap_or_else(|| image.clone()).or_unknown(reading, place);
        let mut own = Variables::default();
        service.add_variables(reading, folder, &mut own);
        let score = if is_named { 2 } else { own.set.contains_key("IGO_ENV").into() };
        (score, (name, service, image))
    });

    let is_for_development = stack.iter().any(|file| {
        ["dev", "local", "test", "override"]
            .iter()
            .any(|it| file.place.source.file_name().contains(it))
    });
    let deployment = |(name, service, image): (&String, &Service, Image)| {
        let mut deployment = service.deployment(reading, folder, &image);
        let environment = deployment.process.variables.get("IGO_ENV");
        if is_for_development && (environment.is("development") || environment.is("test")) {
            let what = "this is for development, and is left alone";
            reading.report(Finding::new(Verdict::Note, "environment", environment.place()?, what));
            return None;
        }
        let inherited = beside.and_then(|base| base.get("services")?.child(name)?.child(GRACE));
        if let (Some(grace), Some(inherited)) =
            (deployment.grace.as_mut().filter(|it| it.field.value.is_absent()), inherited)
        {
            let why = format!(
                "only {} sets it. If the two are used together, run `docker compose -f … -f … config | igo doctor -`",
                inherited.place
            );
            grace.field.value = Value::unknown(&deployment.place, why);
        }
        Some(deployment)
    };
    likeliest(candidates.collect()).into_iter().filter_map(deployment).collect()
}

/// The definitions of one service. A later definition overrides or extends an earlier one.
#[derive(Default)]
struct Service(Vec<Node>);

impl Service {
    fn add(&mut self, reading: &Reading<'_>, file: &Node, node: Node, depth: usize) {
        if let Some(extends) = node.child("extends") {
            let name = extends.scalar().known().cloned().unwrap_or_else(|| extends.text("service"));
            let other = match extends.text("file").as_str() {
                "" => Some(file.clone()),
                path => reading
                    .sources
                    .open(&file.place.source.folder().join(path))
                    .ok()
                    .and_then(|it| parse(reading, &it)),
            };
            let base = other
                .as_ref()
                .and_then(|it| it.get("services")?.child(&name))
                .filter(|_| depth < MAX_EXTENDS);
            match other.zip(base) {
                Some((other, base)) => {
                    self.add(reading, &other, base.at_most(Form::Shared), depth + 1)
                }
                None => self.0.push(
                    extends
                        .with(Data::Unknown("the service that this extends was not found".into())),
                ),
            }
        }
        self.0.push(node);
    }

    /// The definitions' nodes for `key`, since the last `!reset` or `!override`.
    fn all(&self, key: &str) -> Vec<Node> {
        self.0.iter().filter_map(|layer| layer.get(key)).fold(Vec::new(), |mut kept, node| {
            if matches!(node.tag.as_deref(), Some("reset" | "override")) {
                kept.clear();
            }
            kept.extend((node.tag.as_deref() != Some("reset")).then_some(node));
            kept
        })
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
                match (name, value.scalar()) {
                    (Some(name), _) if value.tag.as_deref() == Some("reset") => {
                        _ = variables.set.remove(&name)
                    }
                    (Some(name), Value::Known(text, origin)) if text.contains("${") => {
                        variables.insert(name, Value::unknown(&origin.place, FROM_SHELL));
                    }
                    (Some(name), set) => {
                        variables.insert(name, set.or(Value::unknown(&value.place, FROM_SHELL)))
                    }
                    (None, _) => variables
                        .add_unread(Doubt::new(&value.place, "these variables are not known")),
                }
            }
            for item in node.items() {
                let Data::Text(text) = &item.data else { continue };
                match text.split_once('=') {
                    Some((name, value)) if !value.contains('$') => {
                        variables.insert(name, Value::at(value.into(), &item.place, Form::Derived));
                    }
                    pair => variables.insert(
                        pair.map_or(&**text, |it| it.0),
                        Value::unknown(&item.place, FROM_SHELL),
                    ),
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
                match file.value("required").is("false") {
                    true => variables.secrets = Some(doubt),
                    false => variables.add_unread(doubt),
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
        Some(dockerfile.and_then(|it| Image::build(reading, &it, &build).ok()).unwrap_or_default())
    }

    fn deployment(&self, reading: &Reading<'_>, folder: &Path, image: &Image) -> Deployment {
        let last = self.0.last().expect("a service has a definition");
        let [entrypoint, command] =
            ["entrypoint", "command"].map(|key| command_of(self.all(key).pop()));
        let mut process = image.run(entrypoint, command);
        self.add_variables(reading, folder, &mut process.variables);
        process.stop_signal = self.value("stop_signal").or(process.stop_signal);
        match self.value("working_dir") {
            Value::Absent => {}
            folder => process.folder = folder.known().and_then(|it| within(None, it)),
        }
        self.mount(reading, folder, &mut process);

        let mut deployment = Deployment::new(Manager::Compose, last.place.clone(), process);
        let mut field = last.field(GRACE, |_| {
            self.value(GRACE).read("a duration", |it| humantime::parse_duration(&it).ok())
        });
        field.gap = field.gap.filter(|_| self.all(GRACE).is_empty());
        let hooks = self
            .all("pre_stop")
            .pop()
            .map(|it| Value::unknown(&it.place, "a pre_stop hook takes an unknown time"));
        let (default, unit) = (Duration::from_secs(10), TimeUnit::SecondsWithSuffix);
        deployment.grace = Some(Grace { field, default, unit, spent: hooks.unwrap_or_default() });
        if !self.value("network_mode").is("host") {
            let targets = self
                .items("ports")
                .iter()
                .chain(&self.items("expose"))
                .filter_map(target)
                .collect();
            deployment.routes.push(Route {
                verb: "this publishes".into(),
                targets,
                section: "http",
                other_listener: None,
            });
        }
        deployment
    }

    fn mount(&self, reading: &Reading<'_>, folder: &Path, process: &mut Process) {
        for volume in [self.items("volumes"), self.items("configs")].concat() {
            let short = volume.scalar().known().cloned().unwrap_or_default();
            let (from, to) = match short.split(':').collect::<Vec<_>>()[..] {
                [from, to, ..] => (from.to_owned(), to.to_owned()),
                _ => (volume.text("source"), volume.text("target")),
            };
            let Some(to) = within(None, &to) else { continue };
            process
                .files
                .cover(&to, Doubt::new(&volume.place, "it is not known what this mount holds"));
            let copies = match from.starts_with(['.', '/']) {
                true => reading.copies(&reading.sources.name_of(&folder.join(&from)), &to),
                false => Vec::new(),
            };
            if !copies.is_empty() {
                process.files.opaque.pop();
                process.files.known.extend(copies);
            }
        }
    }
}

/// The container's side of `[HOST:]PUBLISHED:TARGET[/tcp]`, or of its long form.
fn target(port: &Node) -> Option<Value<u16>> {
    if let Data::Map(_) = port.data {
        return (!port.value("protocol").is("udp")).then(|| port.value("target").port());
    }
    let last_part = |text: String, Origin { place, form }: Origin| {
        let text = text.trim_end_matches("/tcp");
        let start = text.rfind(':').map_or(0, |colon| colon + 1);
        let place: Place =
            if form == Form::Derived { place } else { place.part(start..text.len()) };
        Value::at(text[start..].to_owned(), &place, form)
    };
    let written = port.scalar();
    written
        .known()
        .is_none_or(|it| !it.ends_with("/udp"))
        .then(|| written.and_then(last_part).port())
}
