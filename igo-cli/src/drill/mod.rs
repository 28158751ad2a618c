//! `igo drill`: shuts a server down under load, using clients that never retry.

mod advice;
mod client;
mod connection;
mod log;
mod outcome;
mod plan;
mod render;
mod reply;
mod request;
mod round;
mod subject;
mod tls;

use std::{
    collections::BTreeMap, ffi::OsString, path::PathBuf, process::ExitCode, sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use humantime::parse_duration;
use igo_project::Project;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::{
    connection::Protocol,
    outcome::Round,
    plan::Plan,
    request::{Kind, Request, Requests},
    subject::Subject,
};
use crate::{launch::build::Build, local::Servers};

#[derive(Args)]
pub(crate) struct Drill {
    #[command(flatten)]
    requests: Requests,
    /// The number of concurrent clients. Every fourth opens a new connection for each request
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u16).range(1..=1000))]
    clients: u16,
    /// Make a quarter of the clients idle on their connections for up to this long between
    /// requests, as a proxy's pool does
    #[arg(long, default_value = "0s", value_parser = parse_time, value_name = "TIME")]
    rest: Duration,
    /// Use HTTP/2
    #[arg(long)]
    http2: bool,
    /// Use TLS on every port [default: only where the settings have a certificate]
    #[arg(long)]
    tls: bool,
    /// A PEM file with a client's certificate and key
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// How many times to start the server and stop it
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..=1000))]
    rounds: u16,
    /// The signal that stops the server
    #[arg(long, default_value = "TERM", ignore_case = true)]
    signal: Stop,
    /// Send SIGHUP instead, and also fail on a refused connection
    #[arg(long, conflicts_with = "signal")]
    reload: bool,
    /// How long after the signal to kill the server [default: delay + timeout + 5s from the
    /// settings, or 15s without settings]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    kill_time: Option<Duration>,
    /// How long the load runs before the signal
    #[arg(long, default_value = "500ms", value_parser = parse_time, value_name = "TIME")]
    warm_up: Duration,
    /// The readiness probe. Any answer below 500 means ready [default: http.ready_path, /health/ready]
    #[arg(long, value_name = "PATH")]
    ready_path: Option<String>,
    /// How long the server may take to become ready
    #[arg(long, default_value = "20s", value_parser = parse_time, value_name = "TIME")]
    ready_timeout: Duration,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    build: Build,
    /// Any server that listens on 127.0.0.1 at $PORT [default: this project's service]
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "UPPER")]
enum Stop {
    #[value(alias = "SIGTERM")]
    Term,
    #[value(alias = "SIGINT")]
    Int,
}

fn parse_time(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(duration <= Duration::from_secs(24 * 3600), "that is more than a day");
    Ok(duration)
}

impl Drill {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let requests = self.requests.resolve()?;
        let (subject, _servers) = self.subject()?;
        let plan = Arc::new(self.plan(&subject, requests)?);
        let rounds = self.run_rounds(&plan, &subject)?;
        let report = advice::report(&plan, rounds);
        if self.json {
            anstream::println!("{}", serde_json::to_string_pretty(&report)?);
        } else {
            anstream::print!("{report}");
        }
        Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Returns the server to drill, and the local servers that have to outlive it.
    fn subject(&self) -> Result<(Subject, Servers)> {
        let Some((program, args)) = self.command.split_first() else {
            let project = Project::find().context("give a server to drill after `--`")?;
            return Subject::project(&project, &self.build);
        };
        ensure!(self.build == Build::default(), "build options do not apply to a COMMAND");
        Ok((Subject::command(PathBuf::from(program), args)?, Servers::default()))
    }

    fn plan(&self, subject: &Subject, requests: Vec<Request>) -> Result<Plan> {
        let ready_path =
            self.ready_path.as_deref().unwrap_or(subject.settings.get("http.ready_path"));
        let probe = Request::new(Kind::Plain, ready_path)?;
        let connector = tls::connector(self.client_cert.as_deref())?;
        let named = requests.iter().chain([&probe]).map(|request| request.server.as_str());
        let mut servers = BTreeMap::new();
        // The main server has no name, and always gets a port.
        for name in named.chain([""]) {
            let has_tls = self.tls || subject.has_tls(name);
            servers.insert(name.to_owned(), has_tls.then(|| connector.clone()));
        }
        Ok(Plan {
            servers,
            counter: 1.into(),
            rest: self.rest,
            protocol: if self.http2 { Protocol::Http2 } else { Protocol::Http1 },
            probe,
            requests,
            clients: if subject.is_worker { 0 } else { self.clients },
            signal: match self.signal {
                _ if self.reload => plan::HANG_UP,
                Stop::Term => plan::TERMINATE,
                Stop::Int => plan::INTERRUPT,
            },
            kill_time: self.kill_time.unwrap_or(subject.settings.kill_time()),
            warm_up: self.warm_up,
            ready_timeout: self.ready_timeout,
        })
    }

    fn run_rounds(&self, plan: &Arc<Plan>, subject: &Subject) -> Result<Vec<Round>> {
        let style = ProgressStyle::with_template("{bar:30} round {pos}/{len}, {msg}")?;
        let progress = ProgressBar::new(self.rounds.into()).with_style(style);
        let progress = progress.with_finish(ProgressFinish::AndClear);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut rounds = Vec::new();
        for _ in 0..self.rounds {
            progress.inc(1);
            let round = runtime.block_on(plan.run_round(subject, &progress))?;
            // Stop after a kill: another round would only wait for the whole kill time again.
            let killed = round.was_killed();
            rounds.push(round);
            if killed {
                break;
            }
        }
        Ok(rounds)
    }
}
