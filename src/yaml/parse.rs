//! Builds nodes from the parser's events, within fixed limits.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use base64::Engine as _;
use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{
    self, Event, Marker, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag,
};

use super::encoding::{advance, end_of};
use super::scalar::{Scalar, key_text, resolve};
use super::{Body, Flaw, MAX_NESTING, Member, Node, dashes, syntax};
use crate::model::{Fault, Position};

/// What the aliases of one file may add to it. Nine lists of nine aliases make 43 million values.
const MAX_ALIASED: Size = Size {
    values: 500_000,
    bytes: super::MAX_FILE_BYTES,
    depth: 0,
};
/// 16 MiB of `[0,0,0,…]` would take a gigabyte once parsed; 16 MiB of manifests have 700,000 values.
pub(super) const MAX_VALUES: usize = 2_000_000;
const MAX_SYNTAX_FAULTS: usize = 20;

/// What `<<` does.
#[derive(Clone, Copy, PartialEq)]
pub enum Merges {
    /// As in kubectl: it overrides the keys above it.
    InOrder,
    /// As in kustomize.
    OwnKeysWin,
    /// As in SOPS: nothing, it is a key like any other.
    None,
    /// As in helm, where the last of two equal keys wins too.
    LastKeyWins,
}

/// Hands over each document that is not empty. If any fault is returned, those documents may be
/// fragments, and are good only for finding more faults.
pub fn parse(file: &str, text: &str, each: impl FnMut(Node)) -> Vec<Fault> {
    parse_with(file, text, Merges::InOrder, each)
}

pub fn parse_with(
    file: &str,
    text: &str,
    merges: Merges,
    mut each: impl FnMut(Node),
) -> Vec<Fault> {
    let pieces = json_values(text);
    if pieces.is_none()
        && let Some(fault) = syntax::unwanted_text(file, text)
    {
        return vec![fault];
    }
    let mut builder = Builder {
        file,
        merges,
        origin: end_of(""),
        offset: 0,
        open: Vec::new(),
        anchors: BTreeMap::new(),
        aliased: Size::default(),
        values: 0,
    };
    let mut faults = Vec::new();
    for piece in pieces.unwrap_or_else(|| std::iter::once(0..text.len()).collect()) {
        builder.origin = advance(builder.origin, &text[builder.offset..piece.start]);
        builder.offset = piece.start;
        if let Err(limit) = builder.run(&printable(&text[piece]), &mut each, &mut faults) {
            faults.push(limit);
            break;
        }
    }
    faults
}

pub(super) fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let options = granit_parser::options! {
        emit_comments: false,
        block_scalar_indent_at_least_one: true,
    };
    Parser::new_from_str_with_options(text, options)
}

/// JSON is YAML, except that kubectl also takes several objects with no `---` between them.
fn json_values(text: &str) -> Option<Vec<Range<usize>>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut pieces, mut end) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        value.ok()?;
        let start = text.len() - text[end..].trim_start().len();
        end = values.byte_offset();
        pieces.push(start..end);
    }
    Some(pieces)
}

/// JSON lets a string hold characters, such as DEL, that YAML wants escaped.
fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(syntax::is_unprintable) {
        return text.into();
    }
    let escaped = |c| match c {
        _ if syntax::is_unprintable(c) => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

/// Of a node with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add(&mut self, part: Self) {
        self.values += part.values;
        self.bytes += part.bytes;
        self.depth = self.depth.max(part.depth + 1);
    }
}

/// A list or a map whose end has not come yet. A map's parts are key, value, key, value.
struct Open {
    node: Node,
    anchor: usize,
    parts: Vec<Node>,
    size: Size,
}

struct Builder<'a> {
    file: &'a str,
    merges: Merges,
    /// Where in the file the piece that is being parsed starts.
    origin: Position,
    offset: usize,
    open: Vec<Open>,
    anchors: BTreeMap<usize, (Node, Size)>,
    aliased: Size,
    values: usize,
}

impl Builder<'_> {
    /// Goes on after a syntax error, with the next document. Only a limit ends it.
    fn run(
        &mut self,
        text: &str,
        each: &mut impl FnMut(Node),
        faults: &mut Vec<Fault>,
    ) -> Result<(), Fault> {
        let dashes = dashes::find(text);
        let text = &*dashes::hide(text, &dashes);
        let mut parser = parser(text);
        while let Some(next) = parser.next_event() {
            match next {
                Ok((mut event, span)) => {
                    dashes::restore(&mut event, span, &dashes);
                    if let Some(document) = self.take(event, span)?
                        && !document.is_null()
                    {
                        each(document);
                    }
                }
                Err(error) => {
                    let line = text.lines().nth(error.marker().line().saturating_sub(1));
                    let (message, remedy) = syntax::explain(error.kind(), line.unwrap_or(""));
                    faults.push(match syntax::leftover(text, error.marker().line()) {
                        Some((line, column, message, remedy)) => {
                            self.fault(self.place(line as u32 + 1, column as u32), message, remedy)
                        }
                        None => {
                            let tab = syntax::tab_below(error.kind(), text, error.marker().line());
                            let at = tab
                                .map(|(line, column)| self.place(line as u32 + 1, column as u32));
                            self.fault(
                                at.unwrap_or_else(|| self.position(error.marker())),
                                message,
                                remedy,
                            )
                        }
                    });
                    self.open.clear();
                    if faults.len() >= MAX_SYNTAX_FAULTS
                        || parser.proceed_next_document() != Ok(true)
                    {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns a document when `event` completes one.
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<Option<Node>, Fault> {
        let mut node = Node {
            at: self.position(&span.start),
            span: self.byte(&span.start)..self.byte(&span.end),
            flow: false,
            body: Body::Flawed(Flaw::Tag),
        };
        let mut size = Size {
            values: 1,
            ..Size::default()
        };
        let anchor = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                size.bytes = value.len();
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let in_brackets = self.open.last().is_some_and(|open| open.node.flow);
                let odd = value.starts_with('?') || (tag.is_some() && value.is_empty());
                node.body = match plain && in_brackets && odd {
                    true => Body::Flawed(Flaw::Indicator),
                    false => scalar(&value, plain, tag.as_deref()),
                };
                // Only an unquoted `<<` merges, and a scalar has no other use for this flag.
                node.flow = plain && value == "<<";
                anchor_id
            }
            Event::SequenceStart {
                style, anchor_id, ..
            }
            | Event::MappingStart {
                style, anchor_id, ..
            } => {
                self.check_nesting(1, node.at)?;
                node.flow = style == StructureStyle::Flow;
                size.depth = 1;
                self.open.push(Open {
                    node,
                    anchor: anchor_id,
                    parts: Vec::new(),
                    size,
                });
                return Ok(None);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else {
                    return Ok(None);
                };
                let end = match open.parts.last() {
                    Some(last) if !open.node.flow => last.span.end,
                    _ => node.span.end,
                };
                (node, size) = (open.node, open.size);
                node.span.end = end;
                node.body = match event {
                    Event::SequenceEnd { .. } => Body::List(open.parts.into()),
                    _ => map(open.parts, node.flow, self.merges),
                };
                open.anchor
            }
            Event::Alias { anchor_id, .. } => {
                (node.body, size) = self.expand(anchor_id, node.at)?;
                0
            }
            Event::DocumentStart { .. } => {
                self.anchors.clear();
                return Ok(None);
            }
            _ => return Ok(None),
        };
        self.values += 1;
        if self.values > MAX_VALUES {
            let message = format!("the file has more than {MAX_VALUES} keys and values");
            return Err(self.fault(node.at, message, "split it"));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        let Some(parent) = self.open.last_mut() else {
            return Ok(Some(node));
        };
        parent.size.add(size);
        parent.parts.push(node);
        Ok(None)
    }

    fn expand(&mut self, anchor: usize, at: Position) -> Result<(Body, Size), Fault> {
        let Some((node, size)) = self.anchors.get(&anchor) else {
            let message = "this alias stands inside its own anchor, so it never ends";
            return Err(self.fault(at, message, "write the value out"));
        };
        self.check_nesting(size.depth, at)?;
        self.aliased.add(*size);
        if self.aliased.values > MAX_ALIASED.values || self.aliased.bytes > MAX_ALIASED.bytes {
            let message = format!(
                "the file's aliases expand to more than {} values or {} MiB",
                MAX_ALIASED.values,
                MAX_ALIASED.bytes >> 20
            );
            return Err(self.fault(
                at,
                message,
                "use fewer aliases of aliases, or split the file",
            ));
        }
        Ok((node.body.clone(), *size))
    }

    fn check_nesting(&self, more: usize, at: Position) -> Result<(), Fault> {
        if self.open.len() + more <= MAX_NESTING {
            return Ok(());
        }
        let (message, remedy) = syntax::too_deep();
        Err(self.fault(at, message, remedy))
    }

    fn position(&self, marker: &Marker) -> Position {
        self.place(marker.line().max(1) as u32, marker.col() as u32)
    }

    /// Within the piece, by a line from 1 and a column from 0.
    fn place(&self, line: u32, column: u32) -> Position {
        Position {
            line: self.origin.line + line - 1,
            column: column + if line == 1 { self.origin.column } else { 1 },
        }
    }

    fn byte(&self, marker: &Marker) -> u32 {
        (self.offset + marker.byte_offset().unwrap_or(0)) as u32
    }

    fn fault(&self, at: Position, message: impl Into<String>, remedy: &str) -> Fault {
        Fault {
            position: Some(at),
            ..Fault::in_file(self.file, message, remedy)
        }
    }
}

fn scalar(text: &str, plain: bool, tag: Option<&Tag>) -> Body {
    let core = tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    let value = match core.as_ref().map(|name| name.as_deref()) {
        None if plain => resolve(text),
        Some(Some("binary")) => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            return match bytes.map(String::from_utf8) {
                Ok(Ok(text)) => Body::Scalar(Scalar::Text, text.into()),
                _ => Body::Flawed(Flaw::Tag),
            };
        }
        Some(Some(name @ ("null" | "bool" | "int" | "float"))) => match (name, resolve(text)) {
            ("null", value @ Scalar::Null)
            | ("bool", value @ Scalar::Bool(_))
            | ("int" | "float", value @ Scalar::Integer(_))
            | ("float", value @ Scalar::Float(_)) => value,
            _ => return Body::Flawed(Flaw::Tag),
        },
        _ => Scalar::Text,
    };
    match value {
        Scalar::Float(number) if !number.is_finite() => Body::Flawed(Flaw::NotFinite),
        _ => Body::Scalar(value, text.into()),
    }
}

/// Within `<<: [a, b]`, the first wins.
fn map(parts: Vec<Node>, flow: bool, merges: Merges) -> Body {
    let mut members = BTreeMap::<String, Member>::new();
    let mut merged = BTreeSet::new();
    let mut parts = parts.into_iter();
    while let Some((key, mut value)) = parts.next().zip(parts.next()) {
        let name = match &key.body {
            Body::Scalar(..) if key.flow && merges != Merges::None => {
                let sources = match &value.body {
                    Body::List(sources) => sources,
                    _ => std::slice::from_ref(&value),
                };
                for source in sources.iter().rev() {
                    let Body::Map(source) = &source.body else {
                        return Body::Flawed(Flaw::Merge);
                    };
                    for (name, member) in source.iter() {
                        let is_own = members.contains_key(name) && !merged.contains(name);
                        if is_own && merges == Merges::OwnKeysWin {
                            continue;
                        }
                        if members.insert(name.clone(), member.clone()).is_none() {
                            merged.insert(name.clone());
                        }
                    }
                }
                continue;
            }
            Body::Flawed(Flaw::Indicator) => return key.body,
            Body::Scalar(scalar, text) => key_text(*scalar, text),
            Body::Map(_) | Body::Flawed(Flaw::Placeholder) if flow || key.flow => {
                return Body::Flawed(Flaw::Placeholder);
            }
            _ => None,
        };
        let Some(name) = name else {
            return Body::Flawed(Flaw::Key);
        };
        if let Some(first) = members.get(&name)
            && !merged.remove(&name)
            && merges != Merges::LastKeyWins
        {
            value.at = key.at;
            value.body = Body::Flawed(Flaw::Duplicate {
                first: first.key_at,
            });
        }
        let key_at = key.at;
        members.insert(name, Member { key_at, value });
    }
    Body::Map(Rc::new(members))
}
