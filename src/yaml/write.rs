//! YAML that kubectl and our reader both read back as the same value.

use serde_json::{Map, Value};

use super::scalar::{Scalar, resolve};

/// These lead their map, as people write them. Other keys follow in alphabetical order.
const LEADING: [&str; 8] = [
    "apiVersion",
    "kind",
    "name",
    "namespace",
    "metadata",
    "stackName",
    "version",
    "type",
];
/// A parser looks only 1,024 characters ahead for a key's colon; a longer key needs `? `.
const LONG_KEY: usize = 1000;

/// One document in block style, with a line end and without `---`.
pub fn to_yaml(value: &Value) -> String {
    let mut out = String::new();
    match value {
        // At the top, a block of text has no key to be indented from.
        Value::String(text) => out = double_quoted(text) + "\n",
        _ => block(value, 0, &mut out),
    }
    out
}

/// On one line, and valid inside brackets too.
pub fn flow_yaml(value: &Value) -> String {
    match value {
        Value::String(text) if text.contains([',', '[', ']', '{', '}', ':', '?']) => {
            double_quoted(text)
        }
        Value::String(text) => word(text),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(flow_yaml).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(members) => {
            let pair = |(key, member): (&String, _)| {
                format!("{}: {}", flow_yaml(&key.as_str().into()), flow_yaml(member))
            };
            let pairs: Vec<_> = in_order(members).map(pair).collect();
            format!("{{{}}}", pairs.join(", "))
        }
        other => other.to_string(),
    }
}

fn in_order(members: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let leading = LEADING.iter().filter_map(|key| members.get_key_value(*key));
    leading.chain(
        members
            .iter()
            .filter(|(key, _)| !LEADING.contains(&key.as_str())),
    )
}

/// Writes from the current column; further lines start at `indent`.
fn block(value: &Value, indent: usize, out: &mut String) {
    let pad = |out: &mut String, width| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (index, (key, member)) in in_order(members).enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                let key = word(key);
                if key.len() > LONG_KEY {
                    out.push_str(&format!("? {key}\n"));
                    pad(out, indent);
                } else {
                    out.push_str(&key);
                }
                let below = match member {
                    Value::Object(inner) if !inner.is_empty() => Some(indent + 2),
                    Value::Array(inner) if !inner.is_empty() => Some(indent),
                    _ => None,
                };
                out.push_str(if below.is_some() { ":\n" } else { ": " });
                pad(out, below.unwrap_or(0));
                block(member, below.unwrap_or(indent + 2), out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                block(item, indent + 2, out);
            }
        }
        Value::String(text) if fits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent });
                out.push_str(line);
                out.push('\n');
            }
        }
        Value::String(text) => out.push_str(&(word(text) + "\n")),
        other => out.push_str(&format!("{other}\n")),
    }
}

/// Blank space at either end would need indicators, and would not survive an editor.
fn fits_a_block(text: &str) -> bool {
    let inner = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && !inner.is_empty()
        && inner.trim() == inner
        && text
            .chars()
            .all(|c| matches!(c, '\n' | '\t') || printable(c))
}

fn printable(c: char) -> bool {
    !c.is_control()
        && !matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

fn word(text: &str) -> String {
    // Other YAML 1.1 readers take `12:30` for a number and `2024-01-02` for a date.
    let date_or_time = text
        .chars()
        .all(|c| c.is_ascii_digit() || "-+:._TZ ".contains(c));
    let plain = text
        .trim_start_matches('-')
        .starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && !text.starts_with("---")
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && text.chars().all(printable)
        && !date_or_time
        && resolve(text) == Scalar::Text;
    if plain {
        text.into()
    } else {
        double_quoted(text)
    }
}

fn double_quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if printable(c) => out.push(c),
            _ => out.push_str(&format!("\\u{:04x}", c as u32)),
        }
    }
    out + "\""
}
