//! The signs by which a file of any format shows that it deploys the app.
//!
//! A file has to name the app. Then one of these is enough:
//!
//! - a command that leaves the app running, such as `docker run -d shop` or `exec /opt/shop/shop`;
//! - a key that only a process manager or a proxy has, such as `stopwaitsecs` or `proxy_pass`;
//! - the app as the value of a key such as `image` or `command`;
//! - the app as the name of something that has a program, and a key that says where or how it runs.
//!
//! Only the first counts in a script or a CI file, which has such keys for its own containers.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What may follow the app's name in the name of its program or its image.
const ROLES: &str = "server|api|app|service|backend|worker|prod|production|staging";

/// Text that has the app's name for another purpose than to run it.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"^[ \t]*(#([^!\n].*)?$|//.*|;.*)",
        r#"\b\w*(postgres|database|redis|db_|_db)\w*["']?[ \t]*[:=][ \t]*[^\s,]+"#,
        r#"\b(cargo|psql|docker (buildx|build|push|tag)) [^\n&;"]*"#,
        r"(--network|--volume| -v)[= ]\S+",
        r"target/debug/\S+",
        r"\bgit(hub|lab)\.com[/:]\S+",
    ])
});
/// Commands that leave a program running, and keys whose value is such a command.
static LAUNCHER: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"\b(docker|podman|nerdctl) (container )?run\b.* (-[it]*d[it]*|--detach|--restart|--name)\b",
        r"\b(docker service create|kubectl (run|create deploy\w*)|gcloud .*run deploy)\b",
        r"\baz (container|containerapp|webapp) (create|up)\b",
        r"\b(nohup|setsid|daemonize|start-stop-daemon|systemd-run|chpst|s6-setuidgid)\s",
        r"\b(pm2 start|nssm install|tmux new|screen -\w*d)",
        r"^\s*(exec|daemon|@reboot|check process|start program|web:|worker:)\s",
        r"^\s*(execstart|command|procname)=",
    ])
});
/// Keys that only a process manager or a platform has.
static MANAGER_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let keys = words(
        "kill_timeout kill_signal stop_timeout stop_signal stop_grace_period stopwaitsecs \
         termination_grace_period_seconds autorestart respawn restart_policy run_at_load \
         program_arguments exec_start start_command run_command container_definitions \
         container_port internal_port desired_count replica_count instance_count min_instances \
         primary_region health_check_path",
    );
    any_of(&[&keys, r"^\[(program|watcher):"])
});
static PROXY_KEY: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[&words("proxy_pass grpc_pass reverse_proxy load_balancer"), r"^backend \S+$"])
});
static PROGRAM_KEY: LazyLock<Regex> =
    LazyLock::new(|| key("image command cmd entrypoint executable program script runtime"));
/// Keys that say where or how a program runs, and that other files have too.
static RUNNING_KEY: LazyLock<Regex> = LazyLock::new(|| {
    key("servers hosts? replicas instances count restart daemon ports? proxy health_check env \
         environment directory working_dir working_directory driver memory")
});
/// What only a service's script for OpenRC, s6 or BSD has.
static SERVICE_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"\A#!.*(openrc-run|execlineb)", r"^run_rc_command\b"]));
static SCRIPT_PATH: LazyLock<Regex> = LazyLock::new(|| any_of(&[r"\.(sh|bash|ps1|bat)$"]));
/// A file of CI, or of a tool such as Make.
static TASKS: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"^[ \t-]*(steps|stages|phases|script)[ \t]*(:[ \t]*$|\{)"]));
static TASKS_PATH: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        r"(^|/)\.?(make|just|task|earth|tilt|jenkins)file[^/]*$|\.mk$",
        r"^\.(github|gitlab|circleci|woodpecker|forgejo|gitea|buildkite|drone|travis|goreleaser)",
    ])
});
static SOURCE_PATH: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"\.([cm]?[jt]sx?|py|go|java|kt|cs|rb|php|c|cc|cpp|h|swift|vue)$"]));
/// The libraries that make source code a description of infrastructure.
static INFRASTRUCTURE: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"\b(aws[-_]cdk|cdk8s|cdktf|pulumi)"]));
/// The description of an API, which may have any key.
static SCHEMA: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r#"\b(openapi|swagger|asyncapi)"?\s*:"#, r"json-schema\.org"]));
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"^\s*(export\s+)?(?<name>\w+)\s*[:?]?=\s*(?<value>\S+)\s*$"]));
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| any_of(&[r"\$[{(]+\s*(env\.)?(?<braced>\w+)\s*[})]+", r"\$(?<bare>\w+)"]));

fn any_of(patterns: &[&str]) -> Regex {
    Regex::new(&format!("(?m){}", patterns.join("|"))).unwrap()
}

/// A pattern for any word of `list`, in snake case, kebab case or camel case.
fn words(list: &str) -> String {
    let words: Vec<_> = list.split_whitespace().map(|word| word.replace('_', "[-_]?")).collect();
    format!(r"\b({})\b", words.join("|"))
}

/// Matches any word of `list` where it is a key of YAML, JSON, TOML, HCL or XML.
fn key(list: &str) -> Regex {
    any_of(&[&format!(r#"{}["']?[ \t]*[:={{>]"#, words(list))])
}

/// What a file does with the app.
pub(super) enum Purpose {
    Runs,
    Routes,
}

/// The patterns that depend on the app's name. All are for text in lower case.
pub(super) struct Signs {
    name: String,
    mention: Regex,
    /// The name of something that belongs to the app, such as `shop-db`.
    companion: Regex,
    /// A whole text that is the app's program or image.
    program: Regex,
    /// The app as the value of a key that says what to run.
    as_program: Regex,
    /// The app as the value of a key that names something.
    as_name: Regex,
}

impl Signs {
    pub(super) fn new(app: &str) -> Self {
        let parts: Vec<_> = app.to_lowercase().split(['-', '_']).map(regex::escape).collect();
        let name = parts.join("[-_]");
        let program = format!(r"(\S*/)?{name}([-_]({ROLES}))?(\.exe|[:@]\S*)?");
        let value_of =
            |keys| any_of(&[&format!(r#"{}["':=>\[\s]+{program}($|[\s"'<,\]}}])"#, words(keys))]);
        Self {
            name: app.to_lowercase(),
            mention: any_of(&[&format!("(^|[^a-z0-9]){name}($|[^a-z0-9])"), r"\bigo_env\b"]),
            companion: any_of(&[&format!(r"{name}[-_](db|database|postgres|redis|tests?|dev)\b")]),
            program: any_of(&[&format!("^{program}$")]),
            as_program: value_of("image command cmd entrypoint executable"),
            as_name: value_of("name service app job id repository program script"),
        }
    }

    pub(super) fn is_program(&self, word: &str) -> bool {
        self.program.is_match(&word.to_lowercase())
    }

    /// Returns what the file at `path` does with the app, or `None` if it is no deployment of it.
    pub(super) fn purpose(&self, path: &str, text: &str) -> Option<Purpose> {
        let path = path.to_lowercase();
        let text = text.to_lowercase();
        let names_app = |text: &str| self.mention.is_match(text) || self.mention.is_match(&path);
        let is_binary = text.contains('\0');
        if is_binary || !names_app(&text) {
            return None;
        }
        let text = self.companion.replace_all(&text, " ");
        let text = NOISE.replace_all(&text, " ").replace("\\\n", " ");
        let is_source = SOURCE_PATH.is_match(&path) && !INFRASTRUCTURE.is_match(&text);
        if is_source || SCHEMA.is_match(&text) || !names_app(&text) {
            return None;
        }

        let is_tasks = TASKS_PATH.is_match(&path) || TASKS.is_match(&text);
        // A task that tests a build starts it from `target/`, or in a container that it removes.
        let is_test =
            |line: &&str| is_tasks && (line.contains(" --rm") || line.contains("target/"));
        // runit, s6 and daemontools keep a service's script in a folder with its name.
        let is_run_script = path.strip_suffix("/run").is_some_and(|folder| self.is_program(folder));
        if is_run_script
            || SERVICE_SCRIPT.is_match(&text)
            || self.has_launch(text.lines().filter(|line| !is_test(line)))
        {
            return Some(Purpose::Runs);
        }
        if is_tasks || text.starts_with("#!") || SCRIPT_PATH.is_match(&path) {
            return None;
        }
        let describes_app = self.as_name.is_match(&text)
            && PROGRAM_KEY.is_match(&text)
            && RUNNING_KEY.is_match(&text);
        if describes_app || self.as_program.is_match(&text) || MANAGER_KEY.is_match(&text) {
            return Some(Purpose::Runs);
        }
        PROXY_KEY.is_match(&text).then_some(Purpose::Routes)
    }

    /// Whether a line leaves the app running. It may name the app through a variable.
    fn has_launch<'a>(&self, lines: impl Iterator<Item = &'a str>) -> bool {
        let mut aliases = Vec::new();
        for line in lines {
            let line = VARIABLE.replace_all(line, |found: &Captures<'_>| {
                let name = found.name("braced").or(found.name("bare")).map(|name| name.as_str());
                let is_alias = aliases.iter().any(|alias: &String| Some(alias.as_str()) == name);
                if is_alias { self.name.clone() } else { "$variable".into() }
            });
            let separators = [' ', '\t', '"', '\'', '=', ';'];
            let mut words = line.split(separators).filter(|word| !word.is_empty());
            let launches = if LAUNCHER.is_match(&line) {
                words.any(|word| self.is_program(word))
            } else {
                let is_in_background = line.trim_end().ends_with(" &");
                is_in_background && words.next().is_some_and(|word| self.is_program(word))
            };
            if launches {
                return true;
            }
            if let Some(assignment) = ASSIGNMENT.captures(&line)
                && self.is_program(assignment["value"].trim_matches(['"', '\'']))
            {
                aliases.push(assignment["name"].to_owned());
            }
        }
        false
    }
}
