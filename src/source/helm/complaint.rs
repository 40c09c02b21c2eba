//! From what helm says to a fault that names the template, and shows no value.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex_lite::Regex;
use serde_json::Value;

use super::Chart;
use crate::model::{Fault, Position};

const MAX_CHARS: usize = 600;
/// Shorter values are no secrets, and would garble the message.
const SHORTEST_SECRET: usize = 4;

pub fn fault(chart: &Chart, said: &str) -> Fault {
    let said = said.split_once("Error: ").map_or(said, |(_, it)| it);
    let said = said.split("Use --debug flag").next().unwrap_or(said);
    let places =
        Regex::new(r#"([^\s("/]+/[^\s():"]*templates/[^\s():"]+)(?::(\d+))?(?::(\d+))?["):]*"#);
    // The last one with a line is where it went wrong, and those before it have included that one.
    let place = places
        .ok()
        .and_then(|it| it.captures_iter(said).max_by_key(|it| it.get(2).is_some()));
    let Some((place, whole)) = place.and_then(|it| it.get(0).map(|whole| (it, whole))) else {
        return Fault {
            message: format!(
                "helm cannot render {}: {}",
                chart.name,
                scrubbed(said, &chart.values)
            ),
            remedy: "mend the chart or its values".into(),
            ..chart.entry.clone()
        };
    };
    let why = scrubbed(&said[whole.end()..], &chart.values);
    let number = |index| place.get(index).and_then(|it| it.as_str().parse().ok());
    let position = number(2).map(|line| Position {
        line,
        column: number(3).unwrap_or(0) + 1,
    });
    let remedy = "mend the template, or the values that it is given";
    match chart.file_of(&place[1]) {
        Some(file) => Fault {
            position,
            ..Fault::in_file(
                &file,
                format!("{why} (as rendered for {})", chart.entry.place()),
                remedy,
            )
        },
        None => Fault {
            message: format!(
                "in {}{}: {why}",
                &place[1],
                position
                    .map(|it| format!(":{}", it.line))
                    .unwrap_or_default()
            ),
            remedy: remedy.into(),
            ..chart.entry.clone()
        },
    }
}

/// Any of the user's values may be a password.
pub fn scrubbed(said: &str, values: &[Value]) -> String {
    let (mut secrets, mut due) = (Vec::new(), Vec::from_iter(values));
    while let Some(value) = due.pop() {
        match value {
            Value::Array(all) => due.extend(all),
            Value::Object(all) => due.extend(all.values()),
            Value::Number(number) => secrets.push(number.to_string()),
            Value::String(text) if text.len() >= SHORTEST_SECRET => {
                let quoted = value.to_string();
                secrets.extend([
                    BASE64_STANDARD.encode(text),
                    quoted.trim_matches('"').into(),
                ]);
                secrets.extend(text.lines().map(|it| it.trim().to_owned()));
            }
            _ => {}
        }
    }
    secrets.retain(|it| it.len() >= SHORTEST_SECRET);
    secrets.sort_by_key(|it| std::cmp::Reverse(it.len()));
    let said = secrets
        .iter()
        .fold(said.to_owned(), |said, it| said.replace(it, "***"));
    let line = Vec::from_iter(said.split_whitespace())
        .join(" ")
        .replace(char::is_control, " ");
    match line.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
