//! Encrypted files within an object, as `kubectl create secret --from-file` leaves them.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::{Content, Document, encrypted};
use crate::model::{Fault, Kind, Packed, json};
use crate::sops::{self, Keys};

/// Flux's mark for an object whose pods decrypt it themselves.
const DECRYPT: &str = "kustomize.toolkit.fluxcd.io/decrypt";

pub fn decrypt(document: &mut Arc<Document>, keys: &Keys) {
    let Content::Config(data) = &document.content else {
        return;
    };
    let is_disabled = (document.annotations.get(DECRYPT))
        .is_some_and(|value| value.eq_ignore_ascii_case("disabled"));
    if is_disabled || !data.0.values().any(|value| sops::is_encrypted_file(value)) {
        return;
    }
    let mut data = data.clone();
    let document = Arc::make_mut(document);
    if !document.is_encrypted {
        document.committed = Some(data.clone());
        document.is_encrypted = true;
    }
    let mut body = document.body.unpack();
    let files =
        (Arc::make_mut(&mut data.0).iter_mut()).filter(|(_, value)| sops::is_encrypted_file(value));
    for (key, value) in files {
        let plain = match document.kind == Kind::SECRET {
            true => sops::decrypt_value(key, value, keys),
            false => Err(Fault::in_file(
                key,
                "such a file is decrypted only in a Secret",
                "move it to one",
            )),
        };
        match plain {
            Ok(None) => {}
            Ok(Some(plain)) => {
                json::set(&mut body, &["data", key], BASE64_STANDARD.encode(&plain));
                *value = plain.into();
            }
            Err(Fault {
                message, remedy, ..
            }) => {
                let fault = document.fault(
                    &format!("/data/{key}"),
                    format!("the value of `{key}` is a file that SOPS has encrypted: {message}"),
                    format!(
                        "{remedy}; if the pod decrypts it, add the annotation `{DECRYPT}: disabled`"
                    ),
                );
                return encrypted::spoil(document, fault);
            }
        }
    }
    document.body = Packed::new(&body);
    document.content = Content::Config(data);
}
