//! Values that a chart makes anew at each render: passwords, certificates and dates.
//!
//! A document has a stand-in for each, so the same input gives the same document. Just before a write,
//! the stand-in gives way to what the cluster has, or else to the value of one render.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::ObjectKey;

/// With 16 hex digits it is valid as base64 and as a label's value.
pub const STAND_IN: &str = "generatedByChart";

/// By stand-in.
#[derive(Clone, Default)]
pub struct Generated(pub BTreeMap<String, GeneratedValue>);

/// Stand-ins only: the values are secret.
impl std::fmt::Debug for Generated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

#[derive(Clone)]
pub enum GeneratedValue {
    Text {
        pieces: Vec<Piece>,
        /// It is in a Secret's `data`.
        is_encoded: bool,
    },
    /// An annotation of a pod template. It changes to this digest when the pods' config really changes.
    Checksum(String),
    /// A number, or a list of varying length.
    Other(Value),
}

/// In `password: x7Qp\nlevel: debug`, a new level must be applied, and the password must stay.
#[derive(Clone)]
pub enum Piece {
    Fixed(String),
    Random {
        text: String,
        sources: Vec<Source>,
    },
    /// In base64, as `user:password` is in a login.
    Encoded(Vec<Piece>),
}

/// The key of a Secret that has the same value. Whatever that has in the cluster counts.
#[derive(Clone)]
pub struct Source {
    pub secret: ObjectKey,
    pub key: String,
    /// As in a `caBundle`.
    pub stays_encoded: bool,
}

impl Piece {
    pub fn sources(&self) -> Vec<&Source> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Random { sources, .. } => sources.iter().collect(),
            Self::Encoded(pieces) => pieces.iter().flat_map(Self::sources).collect(),
        }
    }

    /// What every render has.
    pub fn fixed_text(&self) -> Value {
        match self {
            Self::Fixed(text) => text.as_str().into(),
            Self::Random { .. } => Value::Null,
            Self::Encoded(pieces) => pieces.iter().map(Self::fixed_text).collect(),
        }
    }
}
