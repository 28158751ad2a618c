//! A private certificate authority.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{self, Command},
    sync::LazyLock,
    time::SystemTime,
};

use igo_core::__private::pem;
use rustls::{ClientConfig, crypto::aws_lc_rs};

use crate::succeed;

/// The files `ca.crt`, `other-ca.crt`, and `server.crt` with `server.key`, which `ca` has signed for
/// the name `localhost` alone.
#[derive(Debug)]
pub struct Certificates;

impl Certificates {
    /// A folder with a set that all tests of this process share. It lies beside the test's program.
    pub fn shared() -> &'static Path {
        static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
            let name = format!("certificates-{}", process::id());
            let folder = env::current_exe().unwrap().with_file_name(name);
            fs::create_dir_all(&folder).unwrap();
            Certificates::write(&folder);
            folder
        });
        &FOLDER
    }

    /// A client that trusts the `ca` in `folder`, and shows the certificate of this name from there.
    pub fn client(folder: &Path, identity: Option<&str>) -> ClientConfig {
        let roots = pem::roots(Some(&folder.join("ca.crt"))).unwrap();
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let Some(name) = identity else { return builder.with_no_client_auth() };
        let chain = pem::certificates(folder.join(format!("{name}.crt"))).unwrap();
        let key = pem::private_key(folder.join(format!("{name}.key"))).unwrap();
        builder.with_client_auth_cert(chain, key).unwrap()
    }

    /// Replaces `server.crt` in `folder` with one for the same key that is valid for this period.
    pub fn renew(folder: &Path, from: SystemTime, until: SystemTime) {
        const CONFIG: &str = "[own]\ndatabase=index\nserial=serial\nnew_certs_dir=.\ndefault_md=sha256\n\
            policy=policy\nx509_extensions=leaf\n[policy]\ncommonName=supplied\n\
            [leaf]\nbasicConstraints=CA:FALSE\nsubjectAltName=DNS:localhost\n";
        fs::write(folder.join("ca.cnf"), CONFIG).unwrap();
        fs::write(folder.join("index"), "").unwrap();
        let date =
            |time| humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':', 'T'], "");
        Self::openssl(folder, "req -new -key server.key -subj /CN=server -out server.csr");
        let sign = format!(
            "ca -batch -notext -rand_serial -config ca.cnf -name own -cert ca.crt -keyfile ca.key \
             -in server.csr -out next.crt -startdate {} -enddate {}",
            date(from),
            date(until)
        );
        Self::openssl(folder, &sign);
        fs::rename(folder.join("next.crt"), folder.join("server.crt")).unwrap();
    }

    /// Runs `openssl` in `folder`, and gives its output.
    #[track_caller]
    pub fn openssl(folder: &Path, args: &str) -> String {
        succeed(Command::new("openssl").args(args.split_whitespace()).current_dir(folder))
    }

    /// Writes a new set to `folder`.
    pub fn write(folder: &Path) {
        let make = |name: &str, more: &str| {
            let args = format!(
                "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
                 -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
            );
            Self::openssl(folder, &args);
        };
        make("ca", "");
        make("other-ca", "");
        let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
        make("server", &format!("-CA ca.crt -CAkey ca.key {leaf}"));
    }
}
