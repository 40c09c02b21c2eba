//! Cached objects as their differences from earlier ones of their kind. A stack's Deployment has 4 kB
//! of JSON, most of it field names and defaults that every other one has too.

use std::collections::BTreeMap;
use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use crate::model::{Kind, Packed};

/// Each object is compared with all of it, so a longer one costs time.
const LONGEST_DICTIONARY: usize = 16 << 10;

pub struct Compressed {
    dictionary: Arc<Vec<u8>>,
    bytes: Box<[u8]>,
}

#[derive(Default)]
pub struct Compressor(BTreeMap<Kind, Arc<Vec<u8>>>);

impl Compressor {
    pub fn compress(&mut self, kind: &Kind, object: &Packed) -> Compressed {
        let (latest, text) = (
            self.0.entry(kind.clone()).or_default(),
            object.text().as_bytes(),
        );
        let (dictionary, bytes) = (
            latest.clone(),
            compress_prepend_size_with_dict(text, latest),
        );
        // It shows something new, such as the first status of its kind.
        if bytes.len() * 5 > text.len() && latest.len() + text.len() <= LONGEST_DICTIONARY {
            *latest = [&latest[..], text].concat().into();
        }
        Compressed {
            dictionary,
            bytes: bytes[..].into(),
        }
    }
}

impl Compressed {
    pub fn expand(&self) -> Packed {
        // Neither can fail on what `compress` has made.
        let bytes = decompress_size_prepended_with_dict(&self.bytes, &self.dictionary);
        Packed::of_text(str::from_utf8(&bytes.unwrap_or_default()).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_come_back_whole_while_the_dictionary_grows() {
        let mut compressor = Compressor::default();
        let objects = Vec::from_iter((0..400_usize).map(|n| {
            let noise = Vec::from_iter(
                (0..n % 40).map(|m| crate::model::Digest::of(&(n * m).to_le_bytes())),
            );
            Packed::new(
                &json!({"name": format!("é{n}"), "noise": noise, "long": "x".repeat(n * n)}),
            )
        }));
        let all = Vec::from_iter(objects.iter().map(|it| compressor.compress(&Kind::JOB, it)));
        assert!(all.iter().map(Compressed::expand).eq(objects));
        assert!(all[399].dictionary.len() > all[2].dictionary.len());
    }
}
