//! SHA-256, for checksums and for naming a folder after a path.

use sha2::{Digest, Sha256};

/// Returns the digest of `bytes` as 64 hexadecimal digits in lower case.
pub(crate) fn sha256_hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
