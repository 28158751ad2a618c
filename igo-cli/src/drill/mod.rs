//! `igo drill`: shuts a server down under load, or rehearses a whole deploy, with clients that never
//! retry.

mod advice;
mod balancer;
mod client;
mod connection;
mod deploy;
mod html;
mod instance;
mod log;
mod outcome;
mod plan;
mod record;
mod render;
mod reply;
mod request;
mod round;
mod subject;
mod timeline;
mod tls;

use std::{
    collections::BTreeMap, ffi::OsString, fs, path::PathBuf, process::ExitCode, sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use igo_project::Project;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::{
    connection::Protocol,
    deploy::Deploy,
    outcome::Report,
    plan::{Plan, parse_time},
    request::{Kind, Request, Requests},
    subject::Subject,
};
use crate::{launch::build::Build, local::Servers};

#[derive(Args)]
pub(crate) struct Drill {
    #[command(flatten)]
    requests: Requests,
    #[command(flatten)]
    deploy: deploy::Options,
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
    /// How many times to start the server and stop it [default: 3, or 1 with --from]
    #[arg(long, value_parser = value_parser!(u16).range(1..=1000))]
    rounds: Option<u16>,
    /// The signal that stops the server
    #[arg(long, default_value = "TERM", ignore_case = true)]
    signal: Stop,
    /// Send SIGHUP instead, and also fail on a refused connection
    #[arg(long, conflicts_with_all = ["signal", "from"])]
    reload: bool,
    /// How long after the signal to kill the server [default: the kill time that the settings
    /// give, or 15s without settings]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    kill_time: Option<Duration>,
    /// How long the load runs before the signal, or in each phase of a deploy [default: 500ms, or 2s
    /// with --from]
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    warm_up: Option<Duration>,
    /// The readiness probe. Any answer below 500 means ready [default: http.ready_path, /health/ready]
    #[arg(long, value_name = "PATH")]
    ready_path: Option<String>,
    /// How long the server may take to become ready
    #[arg(long, default_value = "20s", value_parser = parse_time, value_name = "TIME")]
    ready_timeout: Duration,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report to this file, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    build: Build,
    /// Any server that listens on 127.0.0.1 at $PORT [default: this project's service]
    #[arg(last = true, conflicts_with = "from")]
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

impl Drill {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let requests = self.requests.resolve()?;
        if let Some(file) = &self.html {
            let folder = std::path::absolute(file)?.with_file_name("");
            ensure!(
                folder.is_dir(),
                "--html needs a folder that exists, and {} does not",
                folder.display()
            );
        }
        let report = match &self.deploy.from {
            Some(revision) => self.rehearse(revision, &requests)?,
            None => self.run_rounds(&requests)?,
        };
        if self.json {
            anstream::println!("{}", serde_json::to_string_pretty(&report)?);
        } else {
            anstream::print!("{report}");
        }
        if let Some(file) = &self.html {
            let page = html::Page(&report).to_string();
            fs::write(file, page).with_context(|| format!("cannot write {}", file.display()))?;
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

    fn plan(&self, subject: &Subject, requests: &[Request]) -> Result<Arc<Plan>> {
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
        let usual_warm_up =
            Duration::from_millis(if self.deploy.from.is_some() { 2000 } else { 500 });
        Ok(Arc::new(Plan {
            servers,
            counter: 1.into(),
            rest: self.rest,
            protocol: if self.http2 { Protocol::Http2 } else { Protocol::Http1 },
            probe,
            requests: requests.to_vec(),
            clients: if subject.is_worker { 0 } else { self.clients },
            signal: match self.signal {
                _ if self.reload => plan::HANG_UP,
                Stop::Term => plan::TERMINATE,
                Stop::Int => plan::INTERRUPT,
            },
            kill_time: self.kill_time.unwrap_or(subject.settings.kill_time()),
            warm_up: self.warm_up.unwrap_or(usual_warm_up),
            ready_timeout: self.ready_timeout,
        }))
    }

    fn run_rounds(&self, requests: &[Request]) -> Result<Report> {
        let (subject, _servers) = self.subject()?;
        let plan = self.plan(&subject, requests)?;
        let count = self.rounds.unwrap_or(3);
        let progress = progress_bar("{bar:30} round {pos}/{len}, {msg}", count.into())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut played = Vec::new();
        for _ in 0..count {
            progress.inc(1);
            let (round, timeline) = runtime.block_on(round::play(&plan, &subject, &progress))?;
            // Stop after a kill: another round would only wait for the whole kill time again.
            let killed = round.was_killed();
            played.push((round, timeline));
            if killed {
                break;
            }
        }
        let worst = played.iter().max_by_key(|(round, _)| round.badness());
        let timeline =
            worst.map(|(_, timeline)| timeline.clone()).context("no round was played")?;
        let rounds = played.into_iter().map(|(round, _)| round).collect();
        Ok(advice::report_on_rounds(&plan, rounds, timeline))
    }

    /// Returns the first rehearsal that fails, or else the last one.
    fn rehearse(&self, revision: &str, requests: &[Request]) -> Result<Report> {
        let project = Project::find()?;
        let deploy = Deploy::build(&project, revision, &self.build, &self.deploy)?;
        let mut left = self.rounds.unwrap_or(1);
        loop {
            let progress = || progress_bar("{bar:30} {msg}", deploy.phase_count());
            let report = deploy.rehearse(|subject| self.plan(subject, requests), progress)?;
            left -= 1;
            if left == 0 || !report.passed {
                return Ok(report);
            }
        }
    }
}

fn progress_bar(template: &str, length: u64) -> Result<ProgressBar> {
    let bar = ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
