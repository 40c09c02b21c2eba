//! The last word of `[apply, -f, -]`. YAML 1.2 forbids it, and kubectl reads it as text. So the parser
//! gets another character there.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_saphyr::granit_parser::{Event, ScalarStyle, Span};

use super::parse::{MAX_VALUES, parser};

const STAND_IN: &str = "_";

/// The offsets of the dashes that are a whole unquoted word, just before a comma or a closing bracket.
pub fn find(text: &str) -> BTreeSet<usize> {
    let all = text.match_indices('-').map(|(at, _)| at);
    let possible =
        BTreeSet::from_iter(all.filter(|at| text[at + 1..].starts_with([',', ']', '}'])));
    let mut found = BTreeSet::new();
    if possible.is_empty() {
        return found;
    }
    // Only the parser can tell them from those in quotes or in a block of text.
    let text = hide(text, &possible);
    let mut parser = parser(&text);
    let mut values = 0;
    while let Some(next) = parser.next_event().filter(|_| values <= MAX_VALUES) {
        match next {
            Ok((event, span)) => {
                values += usize::from(matches!(event, Event::Scalar { .. }));
                found.extend(offset(&event, span).filter(|it| possible.contains(it)))
            }
            Err(_) if parser.proceed_next_document() == Ok(true) => {}
            Err(_) => break,
        }
    }
    found
}

pub fn hide<'a>(text: &'a str, dashes: &BTreeSet<usize>) -> Cow<'a, str> {
    let mut text = Cow::from(text);
    for at in dashes {
        text.to_mut().replace_range(*at..at + 1, STAND_IN);
    }
    text
}

pub fn restore(event: &mut Event, span: Span, dashes: &BTreeSet<usize>) {
    if offset(event, span).is_some_and(|it| dashes.contains(&it))
        && let Event::Scalar { value, .. } = event
    {
        *value = "-".into();
    }
}

/// Of a word that may be a hidden dash.
fn offset(event: &Event, span: Span) -> Option<usize> {
    match event {
        Event::Scalar {
            value,
            style: ScalarStyle::Plain { .. },
            ..
        } if value == STAND_IN => span.end.byte_offset()?.checked_sub(1),
        _ => None,
    }
}
