//! What a write takes from the cluster and not from Git: a chart's generated values, and ignored fields.
//! The driver reads the whole object just before the write, so no cache holds these values.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::manifest::generated::{Generated, GeneratedValue, Piece, Source};
use crate::model::{ObjectKey, items, json, marks, text};

#[derive(Clone, Debug, Default)]
pub struct KeptValues {
    pub generated: Generated,
    /// JSON pointers.
    pub ignored: Vec<String>,
}

impl KeptValues {
    pub fn is_empty(&self) -> bool {
        self.generated.0.is_empty() && self.ignored.is_empty()
    }

    /// The Secrets that `fill` needs.
    pub fn sources(&self) -> BTreeSet<&ObjectKey> {
        let pieces = self.generated.0.values().flat_map(|it| match it {
            GeneratedValue::Text { pieces, .. } => &pieces[..],
            _ => &[],
        });
        BTreeSet::from_iter(
            pieces
                .flat_map(|it| match it {
                    Piece::Random { sources, .. } => &sources[..],
                    Piece::Fixed(_) => &[],
                })
                .map(|it| &it.secret),
        )
    }

    /// `live` is null for a creation.
    pub fn fill(&self, object: &mut Value, live: &Value, secrets: &BTreeMap<&ObjectKey, Value>) {
        let checksum = |it: &Value| it["metadata"]["annotations"][marks::CONFIG_CHECKSUM].clone();
        let is_adopted = live["metadata"]["labels"][marks::MANIFEST].is_null();
        let filler = Filler {
            generated: &self.generated,
            secrets,
            has_same_config: is_adopted || checksum(object) == checksum(live),
        };
        filler.walk(object, live);
        for pointer in self.ignored.iter().filter(|_| !live.is_null()) {
            let steps = Vec::from_iter(crate::yaml::steps(pointer));
            keep(
                object,
                live,
                &Vec::from_iter(steps.iter().map(AsRef::as_ref)),
            );
        }
    }
}

/// A new version may put a variable or a webhook before the others.
fn counterpart<'a>(item: &Value, index: usize, live: &'a Value) -> &'a Value {
    match item["name"].as_str() {
        Some(name) => (items(live).iter().find(|it| it["name"] == name)).unwrap_or(&Value::Null),
        None => &live[index],
    }
}

fn keep(wanted: &mut Value, live: &Value, steps: &[&str]) {
    let Some((step, rest)) = steps.split_first() else {
        return wanted.clone_from(live);
    };
    if let (Value::Array(list), Ok(index)) = (&mut *wanted, step.parse::<usize>()) {
        // An item that is new to the cluster is being created.
        if let Some(item) = list.get_mut(index)
            && let live @ (Value::Object(_) | Value::String(_) | Value::Number(_)) =
                counterpart(item, index, live)
        {
            keep(item, live, rest);
        }
    } else if let Some(member) = wanted.get_mut(step).filter(|_| !rest.is_empty()) {
        keep(member, &live[step], rest);
    } else {
        match steps.iter().fold(live, |place, step| &place[step]) {
            Value::Null => drop(json::remove(wanted, steps)),
            found => json::set(wanted, steps, found.clone()),
        }
    }
}

struct Filler<'a> {
    generated: &'a Generated,
    secrets: &'a BTreeMap<&'a ObjectKey, Value>,
    has_same_config: bool,
}

impl Filler<'_> {
    fn walk(&self, wanted: &mut Value, live: &Value) {
        match wanted {
            Value::Object(map) => map
                .iter_mut()
                .for_each(|(key, it)| self.walk(it, &live[key])),
            Value::Array(list) => {
                for (index, item) in list.iter_mut().enumerate() {
                    self.walk(item, counterpart(item, index, live));
                }
            }
            Value::String(stand_in) if let Some(found) = self.generated.0.get(stand_in) => {
                *wanted = self.value(found, live);
            }
            _ => {}
        }
    }

    fn value(&self, generated: &GeneratedValue, live: &Value) -> Value {
        let has_one = !live.is_null() && *live != "";
        let (pieces, is_encoded) = match generated {
            GeneratedValue::Checksum(_) if has_one && self.has_same_config => return live.clone(),
            GeneratedValue::Checksum(digest) => return digest.as_str().into(),
            GeneratedValue::Other(fresh) => return if has_one { live } else { fresh }.clone(),
            GeneratedValue::Text { pieces, is_encoded } => (pieces, *is_encoded),
        };
        let old = match is_encoded {
            true => decoded(live).unwrap_or_default(),
            false => text(live).into(),
        };
        // Whoever installed it before may have set any value, even one that is no text.
        let is_all_random = pieces.iter().all(|it| match it {
            Piece::Fixed(text) => text.trim().is_empty(),
            Piece::Random { sources, .. } => is_encoded || sources.is_empty(),
        });
        if is_all_random && has_one {
            return live.clone();
        }
        let (mut new, mut rest) = (String::new(), &*old);
        for (index, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Fixed(text) => new += text,
                Piece::Random { text, sources } => {
                    let found = find(pieces, index, &mut rest).map(String::from);
                    let shared = sources.iter().find_map(|it| self.of_source(it, text));
                    new += &shared.or(found).unwrap_or(text.clone());
                }
            }
        }
        match is_encoded {
            true => BASE64_STANDARD.encode(new).into(),
            false => new.into(),
        }
    }

    fn of_source(&self, source: &Source, fresh: &str) -> Option<String> {
        let value = &self.secrets.get(&source.secret)?["data"][&source.key];
        let found = match source.stays_encoded {
            true => text(value).into(),
            false => decoded(value)?,
        };
        let found = if fresh.ends_with('\n') {
            &found
        } else {
            found.trim_end_matches('\n')
        };
        (!found.is_empty()).then(|| found.into())
    }
}

fn decoded(value: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()
}

/// The random piece at `index` as the old text has it: between the fixed texts on either side.
fn find<'a>(pieces: &[Piece], index: usize, rest: &mut &'a str) -> Option<&'a str> {
    let fixed = |index: Option<usize>| match pieces.get(index?)? {
        Piece::Fixed(text) => Some(&**text),
        Piece::Random { .. } => None,
    };
    let (start, length) = match &pieces[index] {
        Piece::Random { text, .. } if text.starts_with("-----BEGIN ") => {
            let (first, last) = (text.lines().next()?, text.lines().last()?.trim_start());
            let start = rest.find(first)?;
            (start, rest[start..].find(last)? + last.len())
        }
        _ => {
            // Only its own line, for the lines above may be what has changed.
            let before = fixed(index.checked_sub(1)).unwrap_or_default();
            let line = before.trim_end().rfind('\n').map_or(0, |at| at + 1);
            let before = before[line..].trim_start();
            // `password: ` is also the end of `admin_password: `.
            let starts_a_word = |at: &usize| {
                let is_word = |c: char| c.is_alphanumeric() || "_-.".contains(c);
                !(before.starts_with(is_word) && rest[..*at].ends_with(is_word))
            };
            let start = rest
                .match_indices(before)
                .map(|(at, _)| at)
                .find(starts_a_word)?
                + before.len();
            let end = fixed(Some(index + 1)).and_then(|it| it.chars().next());
            let length = rest[start..].find(|c| Some(c) == end || c == '\n');
            (start, length.unwrap_or(rest.len() - start))
        }
    };
    let (found, later) = rest[start..].split_at(length);
    *rest = later;
    (!found.is_empty()).then_some(found)
}
