//! What TLS adds: handshakes, certificates and their files.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    net::{SocketAddr, TcpStream},
    os::unix::fs::symlink,
    path::Path,
};

use axum::{body::Body, routing::get as route};
use futures_util::{StreamExt, stream};
use igo_core::{__private::pem, Config};
use igo_http::{Http, PeerCertificates};
use igo_tests::{
    Certificates, Frames, Kind, Load, PATIENCE, Wire, assert_has, eventually, get, request,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::ClientConfig;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::fixtures::{Embedded, Gate, Specimen, secure_settings, serve, serve_with, settings};

/// The first bytes of a ClientHello.
const HALF_A_HELLO: &[u8] = b"\x16\x03\x01\x02\x00\x01";

fn connect(address: SocketAddr, config: ClientConfig) -> io::Result<Wire> {
    Wire::with(TcpStream::connect(address)?, Some(config.into()))
}

fn in_the_clear(address: SocketAddr, bytes: &[u8]) -> Wire {
    let mut client = Wire::with(TcpStream::connect(address).unwrap(), None).unwrap();
    client.send(bytes);
    client
}

fn certificates() -> TempDir {
    let folder = TempDir::new().unwrap();
    Certificates::write(folder.path());
    folder
}

fn with_files(folder: &Path, files: &[(&str, &str)]) -> Config {
    let mut config = settings();
    for (key, file) in files {
        config = config.set(&format!("http.tls.{key}"), folder.join(file).display());
    }
    config
}

#[test]
fn alpn_offers_http_2() {
    let served = serve(secure_settings());
    for (offered, chosen) in [(["h2", "http/1.1"], "h2"), (["spdy/3", "http/1.1"], "http/1.1")] {
        let mut config = Certificates::client(Certificates::shared(), None);
        config.alpn_protocols = offered.map(Vec::from).into();
        let client = connect(served.address(), config).unwrap();
        assert_eq!(
            client.0.get_ref().tls.as_ref().unwrap().alpn_protocol(),
            Some(chosen.as_bytes())
        );
    }
    let mut client = Frames::connect(served.address());
    client.ask(1, "GET /hello");
    assert_eq!(client.next(Kind::Data).payload, b"hello");
}

#[test]
fn a_client_that_offers_only_http_1_0_is_served() {
    let served = serve(secure_settings());
    let mut config = Certificates::client(Certificates::shared(), None);
    config.alpn_protocols = vec![b"http/1.0".into()];
    let mut client = connect(served.address(), config).unwrap();
    client.send("GET /hello HTTP/1.0\r\n\r\n");
    assert_eq!(client.reply().unwrap().body, "hello");
}

#[test]
fn cleartext_is_never_served() {
    let served = serve(secure_settings());
    assert!(in_the_clear(served.address(), request("GET /held").as_bytes()).reply().is_err());
    assert_eq!(served.state.marks(), [""; 0]);
}

#[test]
fn a_request_that_arrives_with_the_end_of_the_handshake_is_served() {
    let served = serve(secure_settings());
    let config = Certificates::client(Certificates::shared(), None).into();
    let mut tls = rustls::ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    // rustls holds this back, and then writes it together with its `Finished`.
    tls.writer().write_all(b"GET /hello HTTP/1.1\r\nconnection: close\r\n\r\n").unwrap();
    let mut socket = TcpStream::connect(served.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let reply = io::read_to_string(rustls::Stream::new(&mut tls, &mut socket)).unwrap();
    assert_has(&reply, &["200 OK", "hello"]);
}

#[test]
fn a_client_certificate_is_required_verified_and_given_to_the_handler() {
    let folder = Certificates::shared();
    let others = certificates();
    let config = secure_settings().set("http.tls.client_ca", folder.join("ca.crt").display());
    let whoami = async |PeerCertificates(chain): PeerCertificates| format!("{chain:?}");
    let served = serve_with(config, |_, routes| routes.route("/whoami", route(whoami)));
    let ask = |config| {
        let mut client = connect(served.address(), config)?;
        client.0.get_mut().write_all(request("GET /whoami").as_bytes())?;
        client.reply()
    };
    let shown = pem::certificates(folder.join("server.crt")).unwrap();
    assert_eq!(
        ask(Certificates::client(folder, Some("server"))).unwrap().body,
        format!("{shown:?}")
    );
    assert!(ask(Certificates::client(folder, None)).is_err());
    fs::copy(folder.join("ca.crt"), others.path().join("ca.crt")).unwrap();
    assert!(ask(Certificates::client(others.path(), Some("server"))).is_err());
}

#[test]
fn pem_files_work_as_people_have_them() {
    let folder = certificates();
    let openssl = |words: &str| Certificates::openssl(folder.path(), words);
    let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    openssl(
        "req -x509 -nodes -newkey rsa:2048 -subj /CN=mid -keyout mid.key -out mid.crt -CA ca.crt -CAkey ca.key",
    );
    openssl(&format!(
        "req -x509 -nodes -newkey rsa:2048 -subj /CN=rsa -keyout rsa.key -out rsa.crt -CA mid.crt -CAkey mid.key {leaf}"
    ));
    let read = |file: &str| fs::read_to_string(folder.path().join(file)).unwrap();
    let pkcs1 = openssl("rsa -traditional -in rsa.key");
    assert_has(&pkcs1, &["BEGIN RSA PRIVATE"]);
    let sec1 = openssl("ec -in server.key");
    assert_has(&sec1, &["BEGIN EC PRIVATE"]);
    let chain = read("rsa.crt") + &read("mid.crt");
    for text in [
        chain.clone() + &pkcs1,
        read("rsa.key") + "Bag Attributes\n" + &chain,
        openssl("ecparam -name prime256v1") + &sec1 + &read("server.crt"),
        format!("\u{feff}{}{}", read("server.crt"), read("server.key")).replace('\n', "\r\n"),
    ] {
        fs::write(folder.path().join("both.pem"), text).unwrap();
        let served = serve(with_files(folder.path(), &[("cert", "both.pem")]));
        let client = connect(served.address(), Certificates::client(folder.path(), None));
        assert_eq!(client.unwrap().ask("GET /hello").body, "hello");
    }
}

#[test]
fn a_bad_file_stops_the_start_and_is_named() {
    let folder = certificates();
    let read = |file| fs::read_to_string(folder.path().join(file)).unwrap();
    let flattened = read("server.crt") + &read("server.key").replace('\n', " ");
    fs::write(folder.path().join("flat.pem"), flattened).unwrap();
    for (files, said) in [
        (&[("cert", "gone.crt"), ("key", "server.key")][..], "gone.crt"),
        (&[("cert", "server.key"), ("key", "server.key")], "server.key: it holds no certificate"),
        (&[("cert", "server.crt")], "server.crt: it holds no unencrypted private key"),
        (&[("cert", "server.crt"), ("key", "ca.key")], "ca.key does not match"),
        (&[("cert", "flat.pem")], "flat.pem: it is truncated or not in PEM format"),
        (&[("key", "server.key")], "it needs `cert`"),
        (&[("client_ca", "ca.crt")], "it needs `cert`"),
    ] {
        let assemble = async |app: &mut igo_core::App| Http::serve(app, axum::Router::new());
        let error = Embedded::try_start(with_files(folder.path(), files), assemble).err().unwrap();
        assert_has(&error.to_string(), &["http.tls", said]);
    }
}

#[test]
fn only_a_sound_renewal_replaces_the_certificate() {
    let old = certificates();
    let new = certificates();
    // Kubernetes updates a mounted secret by swapping a link.
    let mount = TempDir::new().unwrap();
    let swap = |to: &Path| {
        symlink(to, mount.path().join("next")).unwrap();
        fs::rename(mount.path().join("next"), mount.path().join("data")).unwrap();
    };
    swap(old.path());
    let file = |name| mount.path().join("data").join(name).display().to_string();
    let mut specimen = Specimen::spawn(&[
        ("IGO_HTTP__TLS__CERT", &file("server.crt")),
        ("IGO_HTTP__TLS__KEY", &file("server.key")),
    ]);
    let address = specimen.address_after("listening on https://");
    let trusting = |folder: &TempDir| connect(address, Certificates::client(folder.path(), None));
    let mut open = trusting(&old).unwrap();

    let renewed = fs::read(new.path().join("server.crt")).unwrap();
    for (broken, said) in [(&renewed[..200], "cannot read"), (&renewed, "does not match")] {
        fs::write(old.path().join("next"), broken).unwrap();
        fs::rename(old.path().join("next"), old.path().join("server.crt")).unwrap();
        specimen.wait_for(said);
        assert_eq!(trusting(&old).unwrap().ask("GET /hello").body, "hello");
    }
    swap(new.path());
    specimen.wait_for("now using the new certificate");
    assert_eq!(trusting(&new).unwrap().ask("GET /hello").body, "hello");
    assert!(trusting(&old).is_err());
    assert_eq!(open.ask("GET /hello").body, "hello");
    drop(open);
    assert_eq!(specimen.stop().matches("keeping the old certificate").count(), 2);
}

#[test]
fn a_stalled_handshake_ends_by_the_head_timeout() {
    let served = serve(secure_settings().set("http.head_timeout", "1s"));
    let mut early = Wire::connect(served.address());
    assert_eq!(in_the_clear(served.address(), HALF_A_HELLO).bytes_until_close(100), None);
    assert_eq!(early.ask("GET /hello").body, "hello", "a finished handshake begins no head");
}

#[test]
fn a_stalled_handshake_fails_no_drain() {
    let served = serve(secure_settings());
    let _stalled = [&b""[..], HALF_A_HELLO].map(|bytes| in_the_clear(served.address(), bytes));
    // This one sends a whole ClientHello, and has no room for the answer.
    let deaf = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    deaf.set_recv_buffer_size(1).unwrap();
    deaf.connect(&served.address().into()).unwrap();
    let config = Certificates::client(Certificates::shared(), None).into();
    let mut hello = rustls::ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    hello.write_tls(&mut &deaf).unwrap();
    served.expect_clean();
}

#[test]
fn more_stalled_handshakes_than_there_are_permits_keep_nobody_out() {
    const PERMITS: usize = 1024;
    // Both ends of each connection are in this process.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let served = serve(secure_settings().set("http.head_timeout", "10m"));
    let _stalled =
        Vec::from_iter((0..PERMITS + 50).map(|_| in_the_clear(served.address(), HALF_A_HELLO)));
    assert_eq!(get(served.address(), "/hello").body, "hello");
    eventually("stalled ones have made way", || served.gauge("http_connections") < PERMITS as f64);
}

#[test]
fn a_reply_that_is_cut_short_gets_no_close_notify() {
    let failing = async |gate: axum::extract::State<Gate>| {
        let failure = async move {
            gate.pass().await;
            Err(io::Error::other("the source failed"))
        };
        Body::from_stream(stream::iter([Ok("part")]).chain(stream::once(failure)))
    };
    let config = secure_settings().set("shutdown.timeouts.http", "200ms");
    let served = serve_with(config, |_, routes| routes.route("/failing", route(failing)));
    // In HTTP/1.0 only the close tells that a reply is whole.
    let begin = || {
        let mut client = Wire::connect(served.address());
        client.send("GET /failing HTTP/1.0\r\n\r\n");
        client.head().unwrap();
        client
    };
    let failed = begin();
    served.state.release();
    assert_eq!(io::read_to_string(failed.0).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    let cut = begin();
    served.report();
    assert_eq!(io::read_to_string(cut.0).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn shutdowns_under_load_lose_nothing() {
    for _ in 0..10 {
        let served = serve(secure_settings().set("http.idle_grace", "2s"));
        let load = Load::start(served.address(), 8, "GET /hello");
        load.wait_for_answers(200);
        served.expect_clean();
        let tally = load.finish();
        assert_eq!((tally.lost, tally.failed), (0, 0));
    }
}
