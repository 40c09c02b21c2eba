//! A chart's values, put together as Helm does.

use serde_json::{Value, json};

use crate::model::members;
use crate::yaml;

/// More than any real list has, and few enough that `a[999999999]` cannot fill the memory.
const MAX_INDEX: usize = 1024;

/// None unless the text is one map, or empty.
pub fn parse(text: &str) -> Option<Value> {
    let mut documents = Vec::new();
    let mut is_flawed = false;
    let faults = yaml::parse("", text, |node| {
        is_flawed |= has_flaw(&node);
        documents.push(node.to_value());
    });
    documents.retain(|it| !it.is_null());
    let values = documents.pop().unwrap_or(json!({}));
    (faults.is_empty() && !is_flawed && documents.is_empty() && values.is_object())
        .then_some(values)
}

fn has_flaw(node: &yaml::Node) -> bool {
    matches!(node.body, yaml::Body::Flawed(_))
        || node.items().iter().any(has_flaw)
        || node.members().any(|(_, it)| has_flaw(&it.value))
}

/// Maps are merged, and all else is replaced.
pub fn merge(base: &mut Value, over: &Value) {
    match base.as_object_mut().filter(|_| over.is_object()) {
        Some(map) => {
            members(over).for_each(|(key, it)| merge(map.entry(key).or_insert(Value::Null), it))
        }
        None => *base = over.clone(),
    }
}

pub fn has_null(value: &Value) -> bool {
    value.is_null() || members(value).any(|(_, it)| has_null(it))
}

enum Step {
    Key(String),
    Index(usize),
}

/// Of a path of `--set`, such as `a.b\.c[0]`.
fn steps(path: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for part in split(path, '.') {
        let mut pieces = split(part, '[').into_iter();
        steps.push(Step::Key(unescape(
            pieces.next().filter(|it| !it.is_empty())?,
        )));
        for index in pieces {
            let index = index.strip_suffix(']')?.parse().ok();
            steps.push(Step::Index(index.filter(|it| *it < MAX_INDEX)?));
        }
    }
    // Helm's own limit.
    (steps.len() <= 30).then_some(steps)
}

pub fn set(values: &mut Value, path: &str, new: Value) -> Option<()> {
    let mut place = values;
    for step in steps(path)? {
        place = match step {
            Step::Key(key) => {
                if !place.is_object() {
                    *place = json!({});
                }
                place.as_object_mut()?.entry(key).or_insert(Value::Null)
            }
            Step::Index(index) => {
                if !place.is_array() {
                    *place = json!([]);
                }
                let list = place.as_array_mut()?;
                list.resize(list.len().max(index + 1), Value::Null);
                list.get_mut(index)?
            }
        };
    }
    *place = new;
    Some(())
}

/// A value of `--set`, or of `--set-string`. A comma outside braces is part of it.
pub fn typed(text: &str, is_string: bool) -> Value {
    let one = |text: &str| {
        let text = unescape(text);
        match (text.to_lowercase().as_str(), text.parse::<i64>()) {
            _ if is_string => text.into(),
            ("true", _) => true.into(),
            ("false", _) => false.into(),
            ("null", _) => Value::Null,
            (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
            _ => text.into(),
        }
    };
    match text.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
        Some(list) => split(list, ',').into_iter().map(one).collect(),
        None => one(text),
    }
}

/// At each separator that no backslash escapes.
fn split(text: &str, separator: char) -> Vec<&str> {
    let mut is_escaped = false;
    let parts = text.split(|c| {
        let ends = c == separator && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    });
    parts.collect()
}

fn unescape(text: &str) -> String {
    let mut is_escaped = false;
    let kept = text.chars().filter(|c| {
        is_escaped = *c == '\\' && !is_escaped;
        !is_escaped
    });
    kept.collect()
}
