//! Certificates and keys from PEM files, for plugins that use rustls.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::Result;

/// Reads every certificate in a file.
///
/// # Errors
///
/// Fails if the file cannot be read or parsed, or holds no certificate. The error names the file.
pub fn certificates(file: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>> {
    read(file.as_ref(), |pem| {
        // The parser's error may quote a line of a key that is in the same file.
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
        let found = found.ok().context("it is truncated or not in PEM format")?;
        ensure!(!found.is_empty(), "it holds no certificate in PEM format");
        Ok(found)
    })
}

/// Returns the certificate authorities to trust: those in `file`, or the system's for `None`.
///
/// # Errors
///
/// Fails if `file` cannot be read, or if no root certificate is found.
pub fn roots(file: Option<&Path>) -> Result<RootCertStore> {
    let (found, place) = match file {
        Some(file) => (certificates(file)?, file.to_string_lossy()),
        None => (rustls_native_certs::load_native_certs().certs, "the system's store".into()),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found);
    ensure!(!roots.is_empty(), "found no root certificate in {place}");
    Ok(roots)
}

/// Reads the first private key in a file: PKCS#1, PKCS#8 or SEC1.
pub fn private_key(file: impl AsRef<Path>) -> Result<PrivateKeyDer<'static>> {
    read(file.as_ref(), |pem| {
        // The parser's error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(pem).ok();
        key.context("it holds no unencrypted private key in PEM format")
    })
}

fn read<T>(file: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    // Catch PEM text passed in place of a path. The error below would print it, and it may be a
    // private key.
    let is_content = file.to_string_lossy().contains("-----BEGIN");
    ensure!(!is_content, "expected the path of a PEM file, and got its content");
    let cannot_read = || format!("cannot read {}", file.display());
    let text = fs::read_to_string(file).with_context(cannot_read)?;
    parse(text.trim_start_matches('\u{feff}').as_bytes()).with_context(cannot_read)
}
