//! The server that the drill tests, and how it is started.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use igo_project::{
    Feature, Project,
    settings::{Settings, variable},
};

use super::{log::Log, plan::Plan};
use crate::{
    launch::{
        build::{Build, Built},
        group::Group,
        variables::{Purpose, Variables},
    },
    local::{self, Servers},
};

pub(super) struct Subject {
    program: PathBuf,
    args: Vec<OsString>,
    folder: PathBuf,
    variables: Variables,
    /// The settings that the server will read, if it is an igo app.
    pub(super) settings: Settings,
    /// Whether the app has no HTTP routes, in which case the drill probes its admin port.
    pub(super) is_worker: bool,
}

pub(super) struct Running {
    pub(super) group: Group,
    /// The address of each server, by name. The main server's name is empty.
    pub(super) addresses: BTreeMap<String, SocketAddr>,
    pub(super) log: Log,
}

impl Subject {
    pub(super) fn command(program: PathBuf, args: &[OsString]) -> Result<Self> {
        let variables = Variables::default();
        let settings = variables.settings(Path::new(""))?;
        Ok(Self {
            program,
            args: args.to_vec(),
            folder: ".".into(),
            variables,
            settings,
            is_worker: false,
        })
    }

    /// The project's service, with throwaway servers and the shutdown settings of production.
    pub(super) fn project(project: &Project, build: &Build) -> Result<(Self, Servers)> {
        let mut variables = Variables::of(&project.root, Purpose::Drill)?;
        let built = build.service(project)?;
        take_from_production(&project.root, &mut variables, governs_a_deploy)?;
        let servers =
            Servers::start(project, &build.pools(project)?, Purpose::Drill, &mut variables)?;
        servers.announce();
        local::migrate_at_start(project, &mut variables)?;
        Ok((Self::service(project, &built, variables)?, servers))
    }

    pub(super) fn service(project: &Project, built: &Built, variables: Variables) -> Result<Self> {
        let has_http = built.features.iter().any(|feature| feature == Feature::Http.name());
        Ok(Self {
            program: built.program.clone(),
            args: Vec::new(),
            folder: project.root.clone(),
            settings: variables.settings(&project.root)?,
            variables,
            is_worker: project.declares(Feature::Http) && !has_http,
        })
    }

    /// A command that runs `program` as the server would be run, with a log that the drill can read.
    pub(super) fn command_for(&self, program: &Path) -> Command {
        let mut command = self.variables.command(program, &self.folder);
        command
            .envs([("IGO_LOG__FORMAT", "json"), ("IGO_LOG__LEVEL", "info")])
            .stdin(Stdio::null());
        command
    }

    /// Whether its settings turn TLS on for the server of this name.
    pub(super) fn has_tls(&self, server: &str) -> bool {
        let section =
            if server.is_empty() { "http".into() } else { format!("http.servers.{server}") };
        !self.is_worker && !self.settings.get(&format!("{section}.tls.cert")).is_empty()
    }

    /// Starts the program, with a free port for each server in `plan`.
    pub(super) fn start(&self, plan: &Plan) -> Result<Running> {
        let addresses = free_addresses(plan.servers.keys())?;
        let mut command = self.command_for(&self.program);
        command.args(&self.args);
        self.set_addresses(&mut command, &addresses);
        if plan.is_reload() {
            command.env("IGO_RELOAD__ENABLED", "true");
        }

        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let group = Group::spawn_adopting(&mut command);
        let group = group.with_context(|| format!("cannot run {}", self.program.display()))?;
        Ok(Running { group, addresses, log: Log::follow(reader)? })
    }

    /// Moves every port of the program to loopback: to the one in `addresses`, or else to any.
    fn set_addresses(&self, command: &mut Command, addresses: &BTreeMap<String, SocketAddr>) {
        let main = addresses[""];
        let (host, port) = (main.ip().to_string(), main.port().to_string());
        command.envs([("HOST", &host), ("IGO_HTTP__HOST", &host), ("IGO_ADMIN__HOST", &host)]);
        command.envs([("PORT", &port), ("IGO_HTTP__PORT", &port)]);
        if self.is_worker {
            command.env("IGO_ADMIN__PORT", &port);
        } else if self.settings.is_set("admin.port") {
            command.env("IGO_ADMIN__PORT", "0");
        }
        let asked = addresses.keys().map(String::as_str).filter(|name| !name.is_empty());
        for name in self.settings.named_servers().into_iter().chain(asked) {
            let port = addresses.get(name).map_or(0, SocketAddr::port).to_string();
            command.env(variable(&format!("http.servers.{name}.host")), &host);
            command.env(variable(&format!("http.servers.{name}.port")), &port);
            command.env(format!("PORT_{}", name.to_uppercase()), port);
        }
    }
}

/// Passes on the production settings that are `wanted`, by their key and value, unless the user has
/// chosen an environment. The others may name real servers.
pub(super) fn take_from_production(
    root: &Path,
    variables: &mut Variables,
    wanted: impl Fn(&str, &str) -> bool,
) -> Result<()> {
    if env::var_os("IGO_ENV").is_some() {
        return Ok(());
    }
    for (key, entry) in Settings::production(root)?.config.entries() {
        let name = variable(key);
        if wanted(key, &entry.value) && env::var_os(&name).is_none() {
            variables.set(name, &entry.value);
        }
    }
    Ok(())
}

pub(super) fn governs_a_deploy(key: &str, _value: &str) -> bool {
    key.starts_with("shutdown.") || key.starts_with("db.main.migrate_lock_")
}

fn free_addresses<'a>(
    names: impl Iterator<Item = &'a String>,
) -> io::Result<BTreeMap<String, SocketAddr>> {
    let mut addresses = BTreeMap::new();
    // Each socket stays open until all are bound, so that no two get the same port.
    let mut sockets = Vec::new();
    for name in names {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        addresses.insert(name.clone(), socket.local_addr()?);
        sockets.push(socket);
    }
    Ok(addresses)
}
