//! RSA keys as kubernetes-secret-generator writes them: PKCS#1 in PEM, and a line for `authorized_keys`.

use rsa::pkcs1::{DecodeRsaPrivateKey, EncodeRsaPrivateKey, LineEnding};
use ssh_key::getrandom::SysRng;
use ssh_key::public::RsaPublicKey;
use ssh_key::rand_core::UnwrapErr;
use ssh_key::{PrivateKey, PublicKey};

pub fn private_key(bits: usize) -> Result<Vec<u8>, String> {
    let key = rsa::PrivateKey::new(&mut UnwrapErr(SysRng), bits).ok();
    let pem = key.and_then(|key| key.to_pkcs1_pem(LineEnding::LF).ok());
    (pem.map(|pem| pem.as_bytes().into())).ok_or(format!("no RSA key of {bits} bits could be made"))
}

/// Of a private key in PKCS#1, or of any type in OpenSSH's format.
pub fn public_key(private: &[u8]) -> Option<String> {
    let text = std::str::from_utf8(private).ok()?.trim();
    let public = match rsa::PrivateKey::from_pkcs1_pem(text) {
        Ok(key) => RsaPublicKey::try_from(key.to_public_key()).ok()?.into(),
        Err(_) => PrivateKey::from_openssh(text)
            .ok()?
            .public_key()
            .key_data()
            .clone(),
    };
    Some(PublicKey::new(public, "").to_openssh().ok()? + "\n")
}
