//! What `App::run` does to its process. Each test runs again as a child, in which it is the app.

use std::{
    env, fmt,
    fs::File,
    net::{TcpListener, TcpStream, UdpSocket},
    os::{fd::OwnedFd, unix::net::UnixListener},
    panic,
    process::{self, Command, ExitCode},
    sync::mpsc,
    thread,
    time::Duration,
};

use command_fds::{CommandFdExt, FdMapping};
use igo_core::{App, Config, Context, Error, Plugin, Result, async_trait};
use tokio::time::sleep;

const IS_CHILD: &str = "RUNS_AS_CHILD";

/// In the child, this runs the app and exits. In the test, it returns the command for the child.
fn child(assemble: impl AsyncFnOnce(&mut App) -> Result) -> Command {
    if env::var_os(IS_CHILD).is_some() {
        let code = App::run(assemble);
        process::exit(i32::from(code != ExitCode::SUCCESS));
    }
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"LISTEN_PID=$$ exec "$@""#, "sh"]).arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    command.env_clear().env(IS_CHILD, "1");
    command
}

fn log_of(child: &mut Command) -> String {
    String::from_utf8(child.output().unwrap().stderr).unwrap()
}

/// Runs `work` once the app is ready, and then stops the app.
fn work_once(app: &mut App, work: impl Future<Output = ()> + Send + 'static) {
    let handle = app.handle();
    app.worker("once", async move |_| {
        work.await;
        handle.request_shutdown("the work is done");
        Ok(())
    });
}

async fn panics_in_a_task(app: &mut App) -> Result {
    work_once(app, async { assert!(tokio::spawn(async { panic!("oops") }).await.is_err()) });
    Ok(())
}

#[test]
fn a_panic_hook_that_was_installed_first_is_still_called() {
    if env::var_os(IS_CHILD).is_some() {
        panic::set_hook(Box::new(|panic| eprintln!("reported {:?}", panic.payload_as_str())));
    }
    let log = log_of(&mut child(panics_in_a_task));
    assert!(log.contains("panic: oops") && log.contains("reported Some(\"oops\")"), "{log}");
}

#[test]
fn without_a_hook_of_the_programs_a_panic_is_written_once() {
    let log = log_of(&mut child(panics_in_a_task));
    assert_eq!(log.matches("oops").count(), 1, "{log}");
}

#[test]
fn in_a_script_too_a_blocked_thread_holds_up_no_timer() {
    let script = async |()| {
        let (release, released) = mpsc::channel();
        let blocker = tokio::spawn(async move {
            // The worker that has polled this timer runs the rest of the task.
            sleep(Duration::from_millis(100)).await;
            released.recv_timeout(Duration::from_secs(30))
        });
        sleep(Duration::from_millis(300)).await;
        release.send(())?;
        Ok(blocker.await??)
    };
    if env::var_os(IS_CHILD).is_some() {
        let code = App::exec(async |_| Ok(()), script);
        process::exit(i32::from(code != ExitCode::SUCCESS));
    }
    let output = child(async |_| Ok(())).env("TOKIO_WORKER_THREADS", "4").output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn the_log_goes_on_after_an_inner_app_has_stopped() {
    let log = log_of(&mut child(async |app| {
        let (inner, ()) = App::start(Config::default(), async |_| Ok(())).await?;
        inner.shutdown().await;
        work_once(app, async { tracing::info!("still here") });
        Ok(())
    }));
    assert!(log.contains("still here"), "{log}");
    assert_eq!(log.matches("shutdown complete").count(), 2, "{log}");
}

#[derive(Debug, thiserror::Error)]
enum Unprintable {
    Panics,
    Blocks,
}

impl fmt::Display for Unprintable {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panics => panic!("cannot be printed"),
            Self::Blocks => thread::sleep(Duration::MAX),
        }
        Ok(())
    }
}

struct Closes;

impl Plugin for Closes {
    fn name(&self) -> &str {
        "closes"
    }
}

fn assert_closes_after_a_hook_fails_with(error: Unprintable) {
    let mut child = child(async |app| {
        app.add(Closes);
        app.on_shutdown(error, async |error| Err(Error::new(error)));
        work_once(app, async {});
        Ok(())
    });
    let log = log_of(child.env("IGO_SHUTDOWN__TIMEOUT", "6s").env("IGO_SHUTDOWN__RESERVE", "5s"));
    assert!(log.contains("on_shutdown: ") && log.contains("closes is closed"), "{log}");
}

#[test]
fn an_error_whose_display_panics_stops_no_later_step() {
    assert_closes_after_a_hook_fails_with(Unprintable::Panics);
}

#[test]
fn an_error_whose_display_blocks_stops_no_later_step() {
    assert_closes_after_a_hook_fails_with(Unprintable::Blocks);
}

struct Listens;

#[async_trait]
impl Plugin for Listens {
    fn name(&self) -> &str {
        "listens"
    }

    async fn start(&self, cx: &Context) -> Result {
        tracing::info!("listening on {}", cx.listen("127.0.0.1", 0)?.socket().local_addr()?);
        Ok(())
    }
}

/// The log of an app to which systemd passes `descriptor` under this name.
fn log_when_inheriting(name: &str, descriptor: impl Into<OwnedFd>) -> String {
    let mut child = child(async |app| {
        app.add(Listens);
        work_once(app, async {});
        Ok(())
    });
    child.fd_mappings(vec![FdMapping { parent_fd: descriptor.into(), child_fd: 3 }]).unwrap();
    log_of(child.env("LISTEN_FDS", "1").env("LISTEN_FDNAMES", name))
}

#[test]
fn an_inherited_descriptor_that_is_no_tcp_listener_fails_the_start() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let log = log_when_inheriting("listens", listener.try_clone().unwrap());
    assert!(log.contains(&format!("listening on {address}")), "{log}");

    let folder = tempfile::tempdir().unwrap();
    let others: [OwnedFd; 4] = [
        UdpSocket::bind("127.0.0.1:0").unwrap().into(),
        TcpStream::connect(address).unwrap().into(),
        UnixListener::bind(folder.path().join("socket")).unwrap().into(),
        File::open("/dev/null").unwrap().into(),
    ];
    for descriptor in others {
        let log = log_when_inheriting("listens", descriptor);
        assert!(log.contains("cannot start listens"), "{log}");
        assert!(log.contains("descriptor 3 is not a listening TCP socket"), "{log}");
    }
}

#[test]
fn an_inherited_descriptor_that_no_plugin_asks_for_is_only_warned_of() {
    let log = log_when_inheriting("syslog", UdpSocket::bind("127.0.0.1:0").unwrap());
    assert!(log.contains("no plugin took the inherited socket 'syslog'"), "{log}");
    assert!(log.contains("exit_code=0"), "{log}");
}

#[test]
fn a_file_in_the_place_of_pm2s_channel_is_not_written_to() {
    let mut child = child(async |app| {
        work_once(app, async {});
        Ok(())
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let parent_fd = file.reopen().unwrap().into();
    child.fd_mappings(vec![FdMapping { parent_fd, child_fd: 3 }]).unwrap();
    let log = log_of(child.env("pm_id", "0").env("NODE_CHANNEL_FD", "3"));
    assert!(log.contains("ready pid="), "{log}");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "");
}

#[test]
fn a_plugin_can_quiet_a_target_or_hide_it() {
    let mut child = child(async |app| {
        app.quiet_log_target("chatty");
        app.hide_log_target("leaky");
        tracing::info!(target: "chatty::inner", "routine");
        tracing::warn!(target: "chatty::inner", "trouble");
        tracing::error!(target: "leaky::query", "secret");
        tracing_log::log::error!(target: "leaky::query", "secret");
        work_once(app, async {});
        Ok(())
    });
    for (level, shows_routine) in
        [("info", false), ("debug", true), ("info,chatty=info,leaky::query=trace", true)]
    {
        let log = log_of(child.env("RUST_LOG", level));
        assert_eq!(log.contains("routine"), shows_routine, "{level}: {log}");
        assert!(log.contains("trouble") && !log.contains("secret"), "{level}: {log}");
    }
}
