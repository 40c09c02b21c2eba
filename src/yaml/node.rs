//! A parsed document that still knows where each part was written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use serde_json::Value;

use super::scalar::Scalar;
use crate::model::Position;

/// Cheap to clone: an alias shares the parts of its anchor.
#[derive(Clone)]
pub struct Node {
    pub at: Position,
    /// In bytes of the decoded text. An alias has its own span; its parts have the anchor's.
    pub span: Range<u32>,
    /// Written in brackets, `[a]` or `{a: b}`.
    pub flow: bool,
    pub body: Body,
}

#[derive(Clone)]
pub enum Body {
    /// With its text, so that a message can show `1.10` where the value is 1.1.
    Scalar(Scalar, Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<BTreeMap<String, Member>>),
    /// Well-formed YAML that has no meaning as a Kubernetes object.
    Flawed(Flaw),
}

#[derive(Clone)]
pub struct Member {
    pub key_at: Position,
    pub value: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Duplicate {
        first: Position,
    },
    /// `{{x}}`, which YAML takes for a map whose key is a map.
    Placeholder,
    Key,
    Merge,
    NotFinite,
    Tag,
    /// `[?a]` or `[!a, b]`, which kubectl's YAML 1.1 reads otherwise than YAML 1.2, and never as text.
    Indicator,
}

impl Node {
    pub fn member(&self, key: &str) -> Option<&Member> {
        match &self.body {
            Body::Map(members) => members.get(key),
            _ => None,
        }
    }

    /// A map's value or a list's element.
    pub fn get(&self, step: &str) -> Option<&Node> {
        match &self.body {
            Body::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => self.member(step).map(|member| &member.value),
        }
    }

    pub fn find(&self, pointer: &str) -> Option<&Node> {
        steps(pointer).try_fold(self, |node, step| node.get(&step))
    }

    pub fn items(&self) -> &[Node] {
        match &self.body {
            Body::List(items) => items,
            _ => &[],
        }
    }

    pub fn members(&self) -> impl Iterator<Item = (&String, &Member)> {
        let members = match &self.body {
            Body::Map(members) => Some(members.iter()),
            _ => None,
        };
        members.into_iter().flatten()
    }

    pub fn text(&self) -> Option<&str> {
        match &self.body {
            Body::Scalar(Scalar::Text, text) => Some(text),
            _ => None,
        }
    }

    /// A scalar of any type, as it was written.
    pub fn written(&self) -> Option<&str> {
        match &self.body {
            Body::Scalar(_, text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.body, Body::Scalar(Scalar::Null, _))
    }

    /// Where to point for a child: at a scalar itself, or at the key that heads anything longer.
    pub fn place_of(&self, step: &str) -> Option<Position> {
        let child = self.get(step)?;
        Some(match self.member(step) {
            Some(Member { key_at, .. }) if child.at.line != key_at.line || child.is_null() => {
                *key_at
            }
            _ => child.at,
        })
    }

    /// The place of `pointer`, or of its nearest parent that was written.
    pub fn place(&self, pointer: &str) -> Position {
        let (mut node, mut at) = (self, self.at);
        for step in steps(pointer) {
            match node.get(&step).zip(node.place_of(&step)) {
                Some(found) => (node, at) = found,
                None => break,
            }
        }
        at
    }

    /// Flawed parts become null.
    pub fn to_value(&self) -> Value {
        match &self.body {
            Body::Flawed(_) | Body::Scalar(Scalar::Null, _) => Value::Null,
            Body::Scalar(Scalar::Bool(value), _) => (*value).into(),
            Body::Scalar(Scalar::Integer(value), _) => (*value).into(),
            Body::Scalar(Scalar::Float(value), _) => {
                let whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
                if whole {
                    (*value as i64).into()
                } else {
                    (*value).into()
                }
            }
            Body::Scalar(Scalar::Text, text) => (**text).into(),
            Body::List(items) => items.iter().map(Self::to_value).collect(),
            Body::Map(members) => members
                .iter()
                .map(|(key, member)| (key.clone(), member.value.to_value()))
                .collect(),
        }
    }
}

/// The keys and indexes of a JSON pointer.
pub fn steps(pointer: &str) -> impl Iterator<Item = Cow<'_, str>> {
    pointer.split('/').skip(1).map(|step| {
        if step.contains('~') {
            step.replace("~1", "/").replace("~0", "~").into()
        } else {
            step.into()
        }
    })
}

/// A key as a step of a JSON pointer.
pub fn escape(key: &str) -> Cow<'_, str> {
    if key.contains(['~', '/']) {
        key.replace('~', "~0").replace('/', "~1").into()
    } else {
        key.into()
    }
}
