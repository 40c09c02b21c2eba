//! One encrypted value: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:str]`.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead as _, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, KeyInit as _, Nonce};
use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::model::Digest;
use crate::yaml::{Body, Scalar};

pub const START: &str = "ENC[AES256_GCM,";
const STAND_IN: &str = "SOPSENCRYPTED000";

#[derive(Clone, Copy)]
pub struct Ciphertext<'a> {
    pub text: &'a str,
    pub kind: Type,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Text,
    Number,
    Bool,
    /// A comment inside a list becomes an item of it.
    Comment,
}

impl<'a> Ciphertext<'a> {
    /// Whatever starts like one counts, so that a damaged one fails and never passes for text.
    pub fn of(text: &'a str) -> Option<Self> {
        let kind = match text.strip_prefix(START)?.rsplit(",type:").next() {
            Some("int]" | "int64]" | "float]") => Type::Number,
            Some("bool]") => Type::Bool,
            Some("comment]") => Type::Comment,
            _ => Type::Text,
        };
        Some(Self { text, kind })
    }

    /// `context` is authenticated with it: the path to the value, so that none can be moved.
    pub fn decrypt(&self, key: &[u8], context: &str) -> Option<Vec<u8>> {
        let mut fields = self.text.strip_prefix(START)?.split(',');
        let mut field = |name| {
            BASE64_STANDARD
                .decode(fields.next()?.strip_prefix(name)?)
                .ok()
        };
        let (data, iv, tag) = (field("data:")?, field("iv:")?, field("tag:")?);
        let payload = Payload {
            msg: &[data, tag].concat(),
            aad: context.as_bytes(),
        };
        let cipher = AesGcm::<Aes256, U32>::new_from_slice(key).ok()?;
        cipher
            .decrypt(&Nonce::<U32>::try_from(&iv[..]).ok()?, payload)
            .ok()
    }

    pub fn stand_in(&self) -> String {
        match self.kind {
            Type::Number => "0".into(),
            Type::Bool => "False".into(),
            Type::Text | Type::Comment => stand_in(self.text.as_bytes()),
        }
    }
}

/// Part of stack identity, and so a stored format. Its 60 letters and digits pass for base64 and
/// for a label's value.
pub fn stand_in(ciphertext: &[u8]) -> String {
    format!("{STAND_IN}{:.44}", Digest::of(ciphertext))
}

/// As it stands, or as it comes out of a field that takes base64. An encrypted file within a
/// Secret stands in for itself.
pub fn has_stand_in(value: &[u8]) -> bool {
    value
        .windows(STAND_IN.len())
        .any(|part| part == STAND_IN.as_bytes())
        || BASE64_STANDARD
            .decode(STAND_IN)
            .is_ok_and(|start| value.starts_with(&start))
        || super::is_encrypted_file(value)
}

/// Whether a file has an encrypted value anywhere, and does not merely speak of them.
pub fn has_ciphertext(text: &str) -> bool {
    let is_value = |rest: &str| {
        rest.strip_prefix("data:").is_some_and(|rest| {
            rest.starts_with(|c: char| c.is_ascii_alphanumeric() || "+/".contains(c))
        })
    };
    text.split(START).skip(1).any(is_value)
}

impl Type {
    /// From the text that SOPS encrypts: `1.5`, `True`.
    pub fn body(self, text: &str) -> Body {
        let scalar = match self {
            Self::Bool => Some(Scalar::Bool(text.eq_ignore_ascii_case("true"))),
            Self::Number => (text.parse().ok().map(Scalar::Integer)).or_else(|| {
                let number = text.parse().ok().filter(|number: &f64| number.is_finite());
                number.map(Scalar::Float)
            }),
            Self::Text | Self::Comment => None,
        };
        Body::Scalar(scalar.unwrap_or(Scalar::Text), text.into())
    }
}
