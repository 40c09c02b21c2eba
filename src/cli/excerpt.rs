//! The line of a file that a fault points at, unless it may hold a secret.

use std::path::{Path, PathBuf};

use crate::model::Position;
use crate::yaml::{self, MAX_FILE_BYTES};

/// Of a long line, this many characters are shown on each side of the place.
const REACH: usize = 60;

/// Remembers the last file, since faults come in the order of files.
#[derive(Default)]
pub struct Excerpts {
    path: PathBuf,
    /// None for a line that must not be shown.
    lines: Vec<Option<String>>,
}

impl Excerpts {
    pub fn show(&mut self, path: &Path, at: Position) -> Option<String> {
        if self.path != path {
            self.path = path.into();
            self.lines = text_of(path)
                .map(|text| showable_lines(&text))
                .unwrap_or_default();
        }
        let line = self
            .lines
            .get((at.line as usize).checked_sub(1)?)?
            .as_ref()?;
        let column = (at.column as usize).saturating_sub(1);
        let start = column.saturating_sub(REACH);
        let visible = |c: char| {
            if c == '\t' {
                '→'
            } else if c.is_control() {
                '\u{fffd}'
            } else {
                c
            }
        };
        let part: String = line
            .chars()
            .skip(start)
            .take(2 * REACH)
            .map(visible)
            .collect();
        let before = if start > 0 { "…" } else { "" };
        let after = if line.chars().nth(start + 2 * REACH).is_some() {
            "…"
        } else {
            ""
        };
        let number = format!("{:>4}", at.line);
        let (gutter, gap) = (
            " ".repeat(number.len()),
            " ".repeat(column - start + before.chars().count()),
        );
        Some(format!(
            "{number} | {before}{part}{after}\n{gutter} | {gap}^\n"
        ))
    }
}

fn text_of(path: &Path) -> Option<String> {
    let metadata = path.symlink_metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES as u64 {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    Some(yaml::decode("", &bytes).ok()?.0.into())
}

/// Goes by the text, since the file may not parse. A document is shown only if it says that it is
/// of some other kind, and nothing in it hints at a Secret: a mangled one may have lost its `kind`.
fn showable_lines(text: &str) -> Vec<Option<String>> {
    let lines: Vec<_> = text.lines().collect();
    let documents = lines.chunk_by(|_, next| !next.starts_with("---"));
    let show = |document: &[&str]| {
        let words: Vec<_> = document
            .iter()
            .flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric()))
            .filter(|word| !word.is_empty())
            .collect();
        let kinds = || {
            words
                .windows(2)
                .filter(|pair| pair[0].eq_ignore_ascii_case("kind"))
                .map(|pair| pair[1])
        };
        let like_secret = |kind: &str| {
            let kind = kind.to_lowercase();
            kind.contains("secret")
                || (kind.len() < 10 && strsim::osa_distance(&kind, "secret") <= 2)
        };
        let has = |word| words.contains(&word);
        let data_is_public =
            kinds().any(|kind| matches!(kind, "ConfigMap" | "ConfigMapList" | "StackSet"));
        let hints = [
            "Secret",
            "SecretList",
            "stringData",
            "secretGenerator",
            "Opaque",
            "AES256",
        ]
        .into_iter()
        .any(has);
        let is_whole = has("metadata") || !text.contains("Secret");
        is_whole
            && kinds().next().is_some()
            && !kinds().any(like_secret)
            && !hints
            && (data_is_public || !has("data"))
    };
    documents
        .flat_map(|document| {
            let shown = show(document);
            document
                .iter()
                .map(move |line| shown.then(|| (*line).to_owned()))
        })
        .collect()
}
