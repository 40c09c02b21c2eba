//! Checks raw JSON against a shape, and reports every difference with its likely remedy.

use serde_json::{Map, Value};

use super::report::{FILL_IT_IN, Report, has_placeholder};
use super::shape::{Object, Shape};
use crate::model::{closest, shown};
use crate::yaml::{escape, steps};

/// `value` is the part of the document at `pointer`.
pub fn check(report: &mut Report<'_>, pointer: &str, value: &Value, shape: &Shape) {
    let mut walk = Walk {
        report,
        pointer: pointer.into(),
        parents: Vec::new(),
    };
    walk.value(value, shape);
}

struct Walk<'a, 'r> {
    report: &'a mut Report<'r>,
    pointer: String,
    /// The objects that we are inside, each with the length of its pointer.
    parents: Vec<(&'a Object, usize)>,
}

impl<'a> Walk<'a, '_> {
    fn child(&mut self, step: &str, value: &Value, shape: &'a Shape) {
        let length = self.pointer.len();
        self.pointer.extend(["/", &escape(step)]);
        self.value(value, shape);
        self.pointer.truncate(length);
    }

    fn value(&mut self, value: &Value, shape: &'a Shape) {
        match (shape, value) {
            _ if self.report.is_full() => {}
            (Shape::Any, _)
            | (Shape::Text | Shape::IntegerOrText, Value::String(_))
            | (Shape::Bool, Value::Bool(_))
            | (Shape::Number | Shape::Quantity, Value::Number(_)) => {}
            (Shape::IntegerOrText, _) if value.is_i64() => {
                self.range(value, i32::MIN.into(), i32::MAX.into());
            }
            (Shape::Integer { min, max }, _) if value.is_i64() => self.range(value, *min, *max),
            (Shape::Quantity, Value::String(text)) if amount(text).is_some() => {}
            (Shape::Quantity, Value::String(text)) if !has_placeholder(text) => self.fault(
                &format!("is {}, which is not a quantity", shown(text)),
                "write a number with a unit that Kubernetes knows, such as 500m, 1.5, 128Mi or 1G",
            ),
            (Shape::OneOf(names), Value::String(text)) if names.contains(text) => {}
            (Shape::OneOf(names), Value::String(text)) => {
                let remedy = match closest(text, names.iter().map(String::as_str)) {
                    Some(name) => format!("did you mean `{name}`?"),
                    None => format!("write one of {}", names.join(", ")),
                };
                self.fault(&format!("cannot be {}", shown(text)), remedy);
            }
            (Shape::List(shape), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.child(&index.to_string(), item, shape);
                }
            }
            (Shape::Map(shape), Value::Object(members)) => {
                for (key, member) in members.iter().filter(|(_, member)| !member.is_null()) {
                    self.child(key, member, shape);
                }
            }
            (Shape::Object(object), Value::Object(members)) => self.object(members, object),
            _ if self.report.is_flawed(&self.pointer) => {}
            _ => self.wrong_type(value, shape),
        }
    }

    fn object(&mut self, members: &Map<String, Value>, object: &'a Object) {
        self.parents.push((object, self.pointer.len()));
        let mut misspelt = Vec::new();
        for (key, member) in members {
            match object.fields.get(key) {
                Some(_) if member.is_null() => {}
                None if self.report.is_full() => {}
                Some(shape) => self.child(key, member, shape),
                None => misspelt.extend(self.unknown_field(key, object)),
            }
        }
        for key in &object.required {
            let absent = members.get(key).is_none_or(Value::is_null);
            if absent && !self.report.is_flawed(&format!("{}/{key}", self.pointer)) {
                // A misspelling is reported already, unless it was only a doubt.
                if self.in_pod() || !misspelt.contains(&key.as_str()) {
                    self.fault(&format!("has no `{key}`"), "add it: it is required");
                }
            }
        }
        self.parents.pop();
    }

    fn in_pod(&self) -> bool {
        self.parents
            .iter()
            .any(|(object, _)| object.is_pod_template)
    }

    /// Returns the field that was probably meant.
    fn unknown_field(&mut self, key: &str, object: &'a Object) -> Option<&'a str> {
        let near = closest(key, object.fields.keys().map(String::as_str));
        let same_word = near.filter(|near| near.eq_ignore_ascii_case(key));
        let above = self
            .parents
            .iter()
            .rev()
            .find(|(parent, _)| parent.fields.contains_key(key));
        let (meant, remedy) = match (same_word, above, near) {
            (Some(name), ..) | (None, None, Some(name)) => {
                (near, format!("did you mean `{name}`?"))
            }
            (None, Some((_, 0)), _) => (None, "it belongs at the top level".into()),
            (None, Some((_, length)), _) => (
                None,
                format!("it belongs under `{}`", dotted(&self.pointer[..*length])),
            ),
            (None, None, None) => match self.home_of(key) {
                Some(home) => (None, format!("it belongs under `{}`", dotted(&home))),
                None => (None, self.choices(object)),
            },
        };
        let field = if self.report.secret {
            "this".into()
        } else {
            shown(key)
        };
        let owner = match self.pointer.as_str() {
            "" => "this kind of object".into(),
            pointer if pointer.ends_with("/spec") => shown(last_two(&dotted(pointer))),
            pointer => self.report.name(pointer),
        };
        let message = format!("{field} is not a field of {owner}");
        let at = self.report.key_place(&self.pointer, key);
        // A template itself will never have more than `metadata` and `spec`.
        if self.in_pod() && !object.is_pod_template {
            self.report.doubt(at, message, remedy);
        } else {
            self.report.add_at(at, message, remedy);
        }
        meant
    }

    fn choices(&self, object: &Object) -> String {
        if self.in_pod() && !object.is_pod_template {
            "remove it, or if your cluster is newer than stackpull, pass --allow-unknown-pod-fields"
                .into()
        } else {
            let names: Vec<_> = object.fields.keys().map(String::as_str).collect();
            format!("the fields here are {}", names.join(", "))
        }
    }

    /// The pointer of the nearest object that has a field `key`: below here, else below a parent.
    fn home_of(&self, key: &str) -> Option<String> {
        self.parents
            .iter()
            .rev()
            .take(3)
            .find_map(|(parent, length)| {
                // `replicas` is nearer in `traffic[]`, but meant for the template.
                let nearest = |lists| (1..=5).find_map(|depth| search(parent, key, depth, lists));
                let below = nearest(Lists::Avoid).or_else(|| nearest(Lists::Enter))?;
                Some(format!("{}{below}", &self.pointer[..*length]))
            })
    }

    fn range(&mut self, value: &Value, min: i64, max: i64) {
        match value.as_i64() {
            Some(number) if number < min => {
                self.fault(
                    &format!("cannot be {number}"),
                    format!("write {min} or more"),
                );
            }
            Some(number) if number > max => {
                self.fault(
                    &format!("cannot be {number}"),
                    format!("write {max} or less"),
                );
            }
            _ => {}
        }
    }

    fn wrong_type(&mut self, value: &Value, shape: &Shape) {
        let node = self.report.root.find(&self.pointer);
        let written = node
            .and_then(|node| node.written())
            .filter(|_| !self.report.secret);
        let is_scalar = !matches!(shape, Shape::List(_) | Shape::Map(_) | Shape::Object(_));
        if is_scalar && let Some(text) = written.filter(|text| has_placeholder(text)) {
            return self.fault(
                &format!("holds an unfilled placeholder: {}", shown(text)),
                FILL_IT_IN,
            );
        }
        let (wanted, example) = match shape {
            Shape::Any | Shape::Text | Shape::OneOf(_) => {
                ("text", "write it as text, in quotes or after a `|`")
            }
            Shape::Bool => ("true or false", "write true or false, without quotes"),
            Shape::Number => ("a number", "write digits alone, such as 10 or 0.5"),
            Shape::Integer { .. } => ("a whole number", "write digits alone, such as 30"),
            Shape::IntegerOrText => (
                "a whole number or text",
                "write one such as 80, http or 25%",
            ),
            Shape::Quantity => ("a quantity", "write one such as 500m or 128Mi"),
            Shape::List(_) => (
                "a list",
                "start each entry with `- `, or put them all in [ ]",
            ),
            Shape::Map(_) | Shape::Object(_) => {
                ("a map", "write `key: value` lines, indented below it")
            }
        };
        let found = match value {
            Value::Null => "empty",
            Value::Bool(_) => "a boolean",
            Value::Number(number) if number.is_f64() && wanted.contains("whole") => {
                if number.as_f64().is_some_and(|n| n.fract() == 0.0) {
                    "too large"
                } else {
                    "a fraction"
                }
            }
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        let unquoted_fits = |text: &str| match shape {
            Shape::Bool => matches!(text, "true" | "false"),
            Shape::Number => text.parse::<f64>().is_ok_and(f64::is_finite),
            Shape::Integer { .. } => text.parse::<i64>().is_ok(),
            _ => false,
        };
        let remedy = match (shape, value) {
            (_, Value::Null) => "give it a value, or delete the entry".into(),
            (Shape::Text, Value::Bool(_) | Value::Number(_)) => match written {
                Some(text) if text.len() < 80 => format!("put it in quotes: \"{text}\""),
                _ => "put it in quotes".into(),
            },
            (_, Value::String(text)) if unquoted_fits(text) => "remove the quotes".into(),
            (Shape::Map(_) | Shape::Object(_), Value::Array(_)) => {
                "remove the `- ` before its keys".into()
            }
            _ => example.to_owned(),
        };
        let subject = match (written, value) {
            (Some(text), Value::Bool(_) | Value::Number(_)) => {
                format!("YAML reads {} as", shown(text))
            }
            (Some(text), Value::String(_)) => format!("{} is", shown(&format!("\"{text}\""))),
            _ => "it is".into(),
        };
        self.fault(&format!("must be {wanted}, but {subject} {found}"), remedy);
    }

    fn fault(&mut self, predicate: &str, remedy: impl Into<String>) {
        let message = format!("{} {predicate}", self.report.name(&self.pointer));
        self.report.add(&self.pointer, message, remedy);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Lists {
    Avoid,
    Enter,
}

/// The pointer, from `object`, of an object exactly `depth` levels down that has a field `key`.
fn search(object: &Object, key: &str, depth: usize, lists: Lists) -> Option<String> {
    if depth == 0 {
        return object.fields.contains_key(key).then(String::new);
    }
    // Several lists hold the same types; `containers` and `stackTemplate` are the ones meant.
    let unusual = |name: &str| {
        matches!(
            name,
            "extraStacks" | "ephemeralContainers" | "initContainers"
        )
    };
    let mut fields = object.fields.iter().filter(|(name, _)| !unusual(name));
    fields.find_map(|(name, shape)| {
        let (inner, suffix) = match shape {
            Shape::List(item) if lists == Lists::Enter => (&**item, "[]"),
            _ => (shape, ""),
        };
        let Shape::Object(inner) = inner else {
            return None;
        };
        Some(format!(
            "/{name}{suffix}{}",
            search(inner, key, depth - 1, lists)?
        ))
    })
}

/// `/spec/traffic/0` as `spec.traffic[0]`.
fn dotted(pointer: &str) -> String {
    let step = |step: std::borrow::Cow<'_, str>| match step.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{step}"),
    };
    let path: String = steps(pointer).map(step).collect();
    path.trim_start_matches('.').into()
}

/// There are three maps called `spec`, so each goes by its parent's name too.
fn last_two(path: &str) -> &str {
    path.rmatch_indices('.')
        .nth(1)
        .map_or(path, |(at, _)| &path[at + 1..])
}

/// What a quantity such as `500m` or `1Gi` comes to.
pub fn amount(text: &str) -> Option<f64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let unit = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let place = |units: &[&str]| Some(units.iter().position(|it| *it == unit)? as i32);
    let factor = (place(&DECIMAL).map(|it| 1000_f64.powi(it - 3)))
        .or_else(|| Some(1024_f64.powi(place(&BINARY)? + 1)))
        .or_else(|| Some(10_f64.powi(unit.strip_prefix(['e', 'E'])?.parse().ok()?)))?;
    Some(text[..text.len() - unit.len()].parse::<f64>().ok()? * factor)
}
