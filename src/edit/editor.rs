//! Changes one object of a file, and leaves every other byte as it was.
//!
//! Each change is made twice, to the text and to the parsed values. If the new text does not parse
//! to the new values, as when an anchor carries the change elsewhere, it is refused.

use std::ops::Range;

use serde_json::{Value, json};

use crate::manifest::Document;
use crate::model::Fault;
use crate::yaml::{self, Body, Encoding, Node, flow_yaml, to_yaml};

pub struct Editor<'a> {
    document: &'a Document,
    text: String,
    encoding: Encoding,
    /// The object: which of the file's documents holds it, and its pointer there if in a List.
    index: usize,
    prefix: String,
}

type Splice = (Range<usize>, String);

impl<'a> Editor<'a> {
    /// `bytes` are those of the file that `document` was read from.
    pub fn new(document: &'a Document, bytes: &[u8]) -> Result<Self, Fault> {
        let (text, encoding) = yaml::decode(&document.file, bytes)?;
        let mut editor = Self {
            document,
            text: text.into(),
            encoding,
            index: 0,
            prefix: String::new(),
        };
        let nodes = editor.parse(&editor.text).unwrap_or_default();
        let mut places = nodes.iter().enumerate();
        (editor.index, editor.prefix) = places
            .find_map(|(index, node)| Some((index, locate(node, document)?)))
            .ok_or_else(|| {
                document.fault("", "the file changed while it was being read", "try again")
            })?;
        Ok(editor)
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.encoding.encode(&self.text)
    }

    /// Replaces the scalar at `pointer`.
    pub fn replace(&mut self, pointer: &str, new: &Value) -> Result<(), Fault> {
        self.change(
            pointer,
            |value| *value = new.clone(),
            |editor, node| Some((span(node), editor.inline(new, 0, false))),
        )
    }

    /// Appends to the list `key` of the map at `pointer`, and starts the list if there is none.
    pub fn append(&mut self, pointer: &str, key: &str, item: &Value) -> Result<(), Fault> {
        let extend = |map: &mut Value| {
            let mut list = crate::model::json::items(&map[key]).to_vec();
            list.push(item.clone());
            crate::model::json::set(map, &[key], list);
        };
        self.change(pointer, extend, |editor, map| {
            editor.appending(map, key, item)
        })
    }

    fn change(
        &mut self,
        pointer: &str,
        in_values: impl FnOnce(&mut Value),
        in_text: impl FnOnce(&Self, &Node) -> Option<Splice>,
    ) -> Result<(), Fault> {
        let values = |nodes: &[Node]| nodes.iter().map(Node::to_value).collect::<Vec<_>>();
        let attempt = || {
            let pointer = format!("{}{pointer}", self.prefix);
            let nodes = self.parse(&self.text)?;
            let mut wanted = values(&nodes);
            in_values(wanted.get_mut(self.index)?.pointer_mut(&pointer)?);
            let (range, new) = in_text(self, nodes.get(self.index)?.find(&pointer)?)?;
            let new = if self.text.contains("\r\n") {
                new.replace('\n', "\r\n")
            } else {
                new
            };
            let text = [
                self.text.get(..range.start)?,
                &new,
                self.text.get(range.end..)?,
            ]
            .concat();
            (values(&self.parse(&text)?) == wanted).then_some(text)
        };
        self.text = attempt().ok_or_else(|| {
            self.document.fault(
                pointer,
                "this cannot be edited without changing something else, probably because of an anchor or alias",
                "write the value out, or make the change by hand",
            )
        })?;
        Ok(())
    }

    fn parse(&self, text: &str) -> Option<Vec<Node>> {
        let mut nodes = Vec::new();
        let faults = yaml::parse(&self.document.file, text, |node| nodes.push(node));
        faults.is_empty().then_some(nodes)
    }

    fn appending(&self, map: &Node, key: &str, item: &Value) -> Option<Splice> {
        let column = map.at.column as usize - 1;
        let list = json!([item]);
        let Some(member) = map.member(key) else {
            if map.flow {
                let (_, last) = map
                    .members()
                    .max_by_key(|(_, member)| member.value.span.end)?;
                let own_line = last.key_at.line > map.at.line;
                let indent = last.key_at.column as usize - 1;
                let name = self.inline(&key.into(), 0, false);
                let text = format!("{name}: {}", self.inline(&list, indent, own_line));
                return Some(after(&last.value, own_line.then_some(indent), &text));
            }
            let lines = to_yaml(&json!({key: list}));
            return Some(self.insert_lines(
                self.block_end(map.at.line, column, ""),
                column,
                &lines,
            ));
        };
        let node = &member.value;
        match node.items().last() {
            Some(last) if node.flow => {
                let own_line = last.at.line > node.at.line;
                let indent = last.at.column as usize - 1;
                let tall = last.span.len() > self.text.get(span(last))?.lines().next()?.len();
                Some(after(
                    last,
                    own_line.then_some(indent),
                    &self.inline(item, indent, tall),
                ))
            }
            Some(last) => {
                let below_key = self
                    .lines()
                    .skip(member.key_at.line as usize)
                    .zip(member.key_at.line + 1..);
                let mut dashes =
                    below_key.filter(|((_, line), _)| line.trim_start().starts_with('-'));
                let ((_, line), number) = dashes.next()?;
                let lines = if last.flow {
                    format!("- {}\n", flow_yaml(item))
                } else {
                    to_yaml(&list)
                };
                let column = indentation(line);
                Some(self.insert_lines(self.block_end(number, column, "-"), column, &lines))
            }
            None if map.flow => Some((span(node), self.inline(&list, 0, false))),
            // `key:`, `key: null` or `key: []`, perhaps with a comment, which stays.
            None => {
                let (start, line) = self.lines().nth(member.key_at.line as usize - 1)?;
                let (head, rest) = line.split_at(line.find(':')? + 1);
                let comment = rest
                    .find('#')
                    .map_or(String::new(), |at| format!(" {}", rest[at..].trim_end()));
                let text = format!("{comment}\n{}", indented(&to_yaml(&list), column));
                Some((start + head.len()..start + line.len(), text))
            }
        }
    }

    /// Each line with its offset and its line end.
    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.text.split_inclusive('\n').scan(0, |offset, line| {
            *offset += line.len();
            Some((*offset - line.len(), line))
        })
    }

    /// The offset after the last line of the block that starts on line `first`, and whose entries
    /// stand at `column` and begin with `lead`. Comments at its end belong to what follows.
    fn block_end(&self, first: u32, column: usize, lead: &str) -> usize {
        let mut end = 0;
        for (index, (start, line)) in self.lines().skip(first as usize - 1).enumerate() {
            let (indent, rest) = (indentation(line), line.trim());
            if rest.is_empty() || (rest.starts_with('#') && indent <= column) {
                continue;
            }
            let is_entry = indent == column && rest.starts_with(lead) && !line.starts_with("---");
            if index > 0 && indent <= column && !is_entry {
                break;
            }
            end = start + line.len();
        }
        end
    }

    fn insert_lines(&self, at: usize, column: usize, lines: &str) -> Splice {
        let lead = if self.text[..at].ends_with('\n') {
            ""
        } else {
            "\n"
        };
        (at..at, format!("{lead}{}", indented(lines, column)))
    }

    /// A value that can stand inside brackets. A JSON file stays JSON.
    fn inline(&self, value: &Value, indent: usize, tall: bool) -> String {
        match (self.text.trim_start().starts_with('{'), tall) {
            (true, true) => indented(&format!("{value:#}"), indent).trim().into(),
            (true, false) => value.to_string(),
            (false, _) => flow_yaml(value),
        }
    }
}

fn locate(node: &Node, document: &Document) -> Option<String> {
    let text = |pointer| {
        node.find(pointer)
            .and_then(Node::text)
            .filter(|text| !text.is_empty())
    };
    if text("/metadata/name") == Some(&document.name)
        && text("/metadata/namespace") == document.namespace.as_deref()
        && text("/kind").is_none_or(|kind| kind == document.kind.name)
    {
        return Some(String::new());
    }
    let Body::List(items) = &node.get("items")?.body else {
        return None;
    };
    let inside = |(index, item)| Some(format!("/items/{index}{}", locate(item, document)?));
    items.iter().enumerate().find_map(inside)
}

fn span(node: &Node) -> Range<usize> {
    node.span.start as usize..node.span.end as usize
}

/// Adds an entry after `last` within brackets, on a new line at `indent` if there is one.
fn after(last: &Node, indent: Option<usize>, entry: &str) -> Splice {
    let gap = indent.map_or(" ".into(), |indent| format!("\n{}", " ".repeat(indent)));
    let end = last.span.end as usize;
    (end..end, format!(",{gap}{entry}"))
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn indented(text: &str, width: usize) -> String {
    let pad = |line: &str| {
        format!(
            "{}{line}\n",
            " ".repeat(if line.is_empty() { 0 } else { width })
        )
    };
    text.lines().map(pad).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::read;

    const HEAD: &str = "apiVersion: a.b/v1\nkind: T\nmetadata: {name: a}\n";

    fn edited(
        text: &str,
        edit: impl Fn(&mut Editor<'_>) -> Result<(), Fault>,
    ) -> Result<String, Fault> {
        let manifest = read("f", text.as_bytes());
        let mut editor = Editor::new(manifest.documents.last().unwrap(), text.as_bytes())?;
        edit(&mut editor)?;
        Ok(String::from_utf8(editor.bytes()).unwrap())
    }

    fn appended(text: &str) -> String {
        edited(text, |editor| {
            editor.append("/spec", "l", &json!({"a": 1, "b": 2}))
        })
        .unwrap()
    }

    #[test]
    fn a_new_entry_follows_the_style_of_its_list() {
        for (before, after) in [
            ("spec:\n  x: 1", "spec:\n  x: 1\n  l:\n  - a: 1\n    b: 2\n"),
            (
                "spec:\n  x: |\n    # é\n\n# z\nz: 1\n",
                "spec:\n  x: |\n    # é\n  l:\n  - a: 1\n    b: 2\n\n# z\nz: 1\n",
            ),
            (
                "spec:\n  l:\n    - a: 0 # c\n  # x\n  x: 1\n",
                "spec:\n  l:\n    - a: 0 # c\n    - a: 1\n      b: 2\n  # x\n  x: 1\n",
            ),
            (
                "spec:\n  l:\n  - {a: 0}\n  x: 1\n",
                "spec:\n  l:\n  - {a: 0}\n  - {a: 1, b: 2}\n  x: 1\n",
            ),
            (
                "spec:\n  l: [] # c\n  x: 1\n",
                "spec:\n  l: # c\n  - a: 1\n    b: 2\n  x: 1\n",
            ),
            (
                "spec:\n  l:\n---\n",
                "spec:\n  l:\n  - a: 1\n    b: 2\n---\n",
            ),
            (
                "spec:\n  l: [{a: 0}] # c\n",
                "spec:\n  l: [{a: 0}, {a: 1, b: 2}] # c\n",
            ),
            ("spec: {x: 'y'}\n", "spec: {x: 'y', l: [{a: 1, b: 2}]}\n"),
        ] {
            for line_end in ["\n", "\r\n"] {
                let file = |text| format!("\u{feff}{HEAD}{text}").replace('\n', line_end);
                assert_eq!(appended(&file(before)), file(after));
            }
        }
    }

    #[test]
    fn json_stays_json_also_inside_a_list() {
        let list = |spec| {
            let item = |name, spec| json!({"kind": "T", "apiVersion": "a.b/v1", "metadata": {"name": name}, "spec": spec});
            format!(
                "{:#}",
                json!({"apiVersion": "v1", "kind": "List", "items": [item("a", json!({})), item("b", spec)]})
            )
        };
        let entry = json!({"a": 1, "b": 2});
        let once = appended(&list(json!({"k": 1})));
        assert_eq!(once, list(json!({"k": 1, "l": [entry]})));
        assert_eq!(appended(&once), list(json!({"k": 1, "l": [entry, entry]})));
    }

    #[test]
    fn a_change_that_an_anchor_would_spread_is_refused() {
        let text = format!("{HEAD}x: &w 1 # c\ny1: *w\n");
        let replace = |pointer| edited(&text, |editor| editor.replace(pointer, &2.into()));
        assert!(replace("/x").unwrap_err().message.contains("anchor"));
        assert_eq!(replace("/y1").unwrap(), text.replace("*w", "2"));
    }
}
