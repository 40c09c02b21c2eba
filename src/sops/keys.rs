//! The age keys that unwrap a file's data key.

use std::io::Read as _;
use std::sync::Arc;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, IdentityFile};

#[derive(Clone, Default)]
pub enum Keys {
    /// The agent was given none, so an encrypted file is a fault.
    #[default]
    Missing,
    /// For the offline commands, which read files as they are committed.
    Unneeded,
    Age(Arc<[Box<dyn Identity + Send + Sync>]>),
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Keys")
    }
}

impl Keys {
    /// From a key file's text. The error gives a line's number, and never its text.
    pub fn read(text: &str) -> Result<Self, String> {
        // A key pasted into a YAML block or saved on Windows has more around it than age allows.
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let file = IdentityFile::from_buffer(Vec::from_iter(lines).join("\n").as_bytes());
        let keys = file.map_err(|error| error.to_string())?.into_identities();
        match keys.map_err(|error| error.to_string())? {
            keys if keys.is_empty() => Err("it holds no key".to_owned()),
            keys => Ok(Self::Age(keys.into())),
        }
    }

    /// `wrapped` is the data key in age's armour.
    pub(super) fn unwrap_key(&self, wrapped: &str) -> Option<Vec<u8>> {
        let Self::Age(keys) = self else {
            return None;
        };
        let decryptor = Decryptor::new_buffered(ArmoredReader::new(wrapped.as_bytes())).ok()?;
        let keys = keys.iter().map(|key| &**key as &dyn Identity);
        let mut key = Vec::new();
        decryptor
            .decrypt(keys)
            .ok()?
            .take(64)
            .read_to_end(&mut key)
            .ok()?;
        Some(key)
    }
}
