//! Gives the finished documents their generated values, and ties those together that are the same.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::manifest::Document;
use crate::manifest::generated::{Generated, GeneratedValue, Piece, STAND_IN, Source};
use crate::model::{Digest, Kind, ObjectKey, Packed, json, marks, members, text};
use crate::plan::rules::removal::pod_template;
use crate::release::references;

/// After kustomize, which may have renamed or moved any of them.
pub fn link(documents: &mut [Arc<Document>], all: &Generated) {
    let keys = sources(documents, all);
    for index in 0..documents.len() {
        if !documents[index].body.mentions(STAND_IN) {
            continue;
        }
        let body = &documents[index].body;
        let own = all.0.iter().filter(|(stand_in, _)| body.mentions(stand_in));
        let mut own = Generated(own.map(|(name, it)| (name.clone(), it.clone())).collect());
        let mut checksum = None;
        for (stand_in, value) in &mut own.0 {
            match value {
                GeneratedValue::Checksum(digest) => {
                    digest.clone_from(
                        checksum.get_or_insert_with(|| of_config(&documents[index], documents)),
                    );
                }
                GeneratedValue::Text { pieces, .. } => tie(pieces, stand_in, &keys),
                GeneratedValue::Other(_) => {}
            }
        }
        let document = Arc::make_mut(&mut documents[index]);
        document.generated = own;
        if let Some(checksum) = checksum {
            let mut body = document.body.unpack();
            json::annotate(&mut body, marks::CONFIG_CHECKSUM, checksum.as_str());
            document
                .annotations
                .insert(marks::CONFIG_CHECKSUM.into(), checksum);
            document.body = Packed::new(&body);
        }
    }
}

fn tie(pieces: &mut [Piece], own: &str, keys: &[(String, String, Source)]) {
    for piece in pieces {
        match piece {
            Piece::Fixed(_) => {}
            Piece::Encoded(inner) => tie(inner, own, keys),
            Piece::Random { text, sources } => {
                let same = keys
                    .iter()
                    .filter(|(it, value, _)| it != own && value.trim_end() == text.trim_end());
                *sources = same.map(|(.., it)| it.clone()).collect();
            }
        }
    }
}

/// Each key of a Secret that is random as a whole: its stand-in, and its value both plain and encoded.
fn sources(documents: &[Arc<Document>], all: &Generated) -> Vec<(String, String, Source)> {
    let mut found = Vec::new();
    for secret in documents.iter().filter(|it| it.kind == Kind::SECRET) {
        let place = ObjectKey::new(
            Kind::SECRET,
            secret.namespace.as_deref().unwrap_or_default(),
            &secret.name,
        );
        for (key, stand_in) in members(&secret.body.unpack()["data"]) {
            if let Some(GeneratedValue::Text { pieces, .. }) = all.0.get(text(stand_in))
                && let [Piece::Random { text: value, .. }] = &pieces[..]
            {
                for (value, stays_encoded) in [
                    (value.clone(), false),
                    (BASE64_STANDARD.encode(value), true),
                ] {
                    let source = Source {
                        secret: place.clone(),
                        key: key.clone(),
                        stays_encoded,
                    };
                    found.push((text(stand_in).into(), value, source));
                }
            }
        }
    }
    found
}

/// Of the config that a workload's pods read, with stand-ins.
fn of_config(workload: &Document, documents: &[Arc<Document>]) -> String {
    let used = references::find(pod_template(&workload.body.unpack()));
    let config = documents.iter().filter(|it| {
        used.iter()
            .any(|one| one.kind == it.kind && one.name == it.name)
    });
    let values = config.map(|it| {
        let body = it.body.unpack();
        serde_json::json!([it.name, body["data"], body["binaryData"]])
    });
    Digest::of_json(&values.collect()).as_str().into()
}
