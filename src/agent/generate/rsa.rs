//! RSA keys as kubernetes-secret-generator writes them: PKCS#1 (RFC 8017, A.1.2) in PEM, and a
//! line for `authorized_keys`. The library makes the key, but writes only OpenSSH's own format.

use base64::prelude::{BASE64_STANDARD, Engine};
use ssh_key::encoding::Uint;
use ssh_key::getrandom::SysRng;
use ssh_key::private::RsaKeypair;
use ssh_key::public::RsaPublicKey;
use ssh_key::rand_core::UnwrapErr;
use ssh_key::{Mpint, PrivateKey, PublicKey};

const BEGIN: &str = "-----BEGIN RSA PRIVATE KEY-----";
const END: &str = "-----END RSA PRIVATE KEY-----";
const INTEGER: u8 = 0x02;
const SEQUENCE: u8 = 0x30;

pub fn private_key(bits: usize) -> Result<Vec<u8>, String> {
    let pair = RsaKeypair::random(&mut UnwrapErr(SysRng), bits).ok();
    let der = pair.as_ref().and_then(pkcs1);
    let der = der.ok_or(format!("no RSA key of {bits} bits could be made"))?;
    let lines: Vec<String> = der
        .chunks(48)
        .map(|row| BASE64_STANDARD.encode(row))
        .collect();
    Ok(format!("{BEGIN}\n{}\n{END}\n", lines.join("\n")).into_bytes())
}

fn pkcs1(pair: &RsaKeypair) -> Option<Vec<u8>> {
    let (public, private) = (pair.public(), pair.private());
    let exponent = |prime: &Mpint| {
        let order = Uint::from(prime).wrapping_sub(Uint::one());
        let order = order.to_nz().into_option()?;
        Some(Uint::from(private.d()).rem(&order).to_be_bytes())
    };
    let numbers: [&[u8]; 9] = [
        &[0],
        public.n().as_bytes(),
        public.e().as_bytes(),
        private.d().as_bytes(),
        private.p().as_bytes(),
        private.q().as_bytes(),
        &exponent(private.p())?,
        &exponent(private.q())?,
        private.iqmp().as_bytes(),
    ];
    Some(element(SEQUENCE, &numbers.map(integer).concat()))
}

fn without_leading_zeros(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..]
}

fn integer(magnitude: &[u8]) -> Vec<u8> {
    match without_leading_zeros(magnitude) {
        digits @ [0..0x80, ..] => element(INTEGER, digits),
        // A first bit of one would make it negative.
        digits => element(INTEGER, &[&[0], digits].concat()),
    }
}

fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    match without_leading_zeros(&length) {
        [short @ 0..0x80] => [&[tag, *short], content].concat(),
        long => [&[tag, 0x80 | long.len() as u8], long, content].concat(),
    }
}

/// Takes one element off the front, and returns its content.
fn take<'a>(der: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    let (first, rest) = der.strip_prefix(&[tag])?.split_first()?;
    let (length, rest) = match (first, rest) {
        (0..=0x7f, _) => (usize::from(*first), rest),
        (0x81, [low, rest @ ..]) => (usize::from(*low), rest),
        (0x82, [high, low, rest @ ..]) => (u16::from_be_bytes([*high, *low]).into(), rest),
        _ => return None,
    };
    let (content, rest) = rest.split_at_checked(length)?;
    *der = rest;
    Some(content)
}

/// Of a private key in PKCS#1, or of any type in OpenSSH's format.
pub fn public_key(private: &[u8]) -> Option<String> {
    let text = std::str::from_utf8(private).ok()?.trim();
    let public = match text.strip_prefix(BEGIN) {
        Some(rest) => {
            let base64: String = rest.strip_suffix(END)?.split_whitespace().collect();
            let der = BASE64_STANDARD.decode(base64).ok()?;
            let mut numbers = take(&mut &der[..], SEQUENCE)?;
            let mut next = || Mpint::from_bytes(take(&mut numbers, INTEGER)?).ok();
            let (_version, n, e) = (next()?, next()?, next()?);
            RsaPublicKey::new(e, n).ok()?.into()
        }
        None => {
            let key = PrivateKey::from_openssh(text).ok()?;
            key.public_key().key_data().clone()
        }
    };
    Some(PublicKey::new(public, "").to_openssh().ok()? + "\n")
}
