//! Users' text on its way into messages.

const MAX_SHOWN: usize = 80;

/// Text from Git or from the cluster, made safe for a terminal or a log: one line, no escapes.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// At most `limit` characters, the last of which is `…` if some were cut.
pub fn clip(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        None => text.into(),
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
    }
}

/// A user's text for a message: on one line, of bounded length, in backticks.
pub fn shown(text: &str) -> String {
    let mut out = String::from('`');
    for (index, c) in text.chars().take(MAX_SHOWN + 1).enumerate() {
        match c {
            _ if index == MAX_SHOWN => out.push('…'),
            '"' | '\'' | '\\' => out.push(c),
            _ => out.extend(c.escape_debug()),
        }
    }
    out + "`"
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > MAX_SHOWN {
        return None;
    }
    let fold = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = fold(word);
    let distance = |candidate: &str| {
        let candidate = fold(candidate);
        let edits = strsim::osa_distance(&word, &candidate);
        // `scaleDownTTL` for `scaledownTTLSeconds` is many edits away, but no less clear.
        let cut_short = word.len() >= 5 && candidate.starts_with(&word);
        (edits <= (word.len() / 4).max(1) || cut_short).then_some(edits)
    };
    let scored = candidates
        .into_iter()
        .filter_map(|name| Some((distance(name)?, name)));
    scored.min().map(|(_, name)| name)
}

/// For a command that someone is to copy.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-@+:,".contains(c);
    match text.chars().all(is_plain) && !text.is_empty() {
        true => text.into(),
        false => format!("'{}'", plain(text).replace('\'', r"'\''")),
    }
}
