//! Changes one object of a file, and leaves every other byte as it was.
//!
//! Each change is made twice, to the text and to the parsed values. If the new text does not parse
//! to the new values, as when an anchor carries the change elsewhere, it is refused.

use std::ops::Range;

use serde_json::{Value, json};

use crate::manifest::Document;
use crate::model::{Fault, json};
use crate::yaml::{self, Body, Encoding, Node, flow_yaml, to_yaml};

pub struct Editor {
    file: String,
    text: String,
    encoding: Encoding,
    /// The object: which of the file's documents holds it, and its pointer there if in a List.
    index: usize,
    prefix: String,
}

type Splice = (Range<usize>, String);

impl Editor {
    /// For the first document of a file.
    pub fn of_file(file: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let (text, encoding) = yaml::decode(file, bytes)?;
        Ok(Self {
            file: file.into(),
            text: text.into(),
            encoding,
            index: 0,
            prefix: String::new(),
        })
    }

    /// `bytes` are those of the file that `document` was read from.
    pub fn new(document: &Document, bytes: &[u8]) -> Result<Self, Fault> {
        let mut editor = Self::of_file(&document.file, bytes)?;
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

    /// Null where there is nothing.
    pub fn get(&self, pointer: &str) -> Value {
        self.node(pointer)
            .map(|it| it.to_value())
            .unwrap_or_default()
    }

    fn node(&self, pointer: &str) -> Option<Node> {
        self.parse(&self.text)?
            .get(self.index)?
            .find(&format!("{}{pointer}", self.prefix))
            .cloned()
    }

    /// Sets `key` of the map at `pointer`. Where both are maps, the members that `new` lacks stay.
    pub fn set(&mut self, pointer: &str, key: &str, new: &Value) -> Result<(), Fault> {
        let below = format!("{pointer}/{}", yaml::escape(key));
        match (self.node(&below).map(|it| it.to_value()), new) {
            (Some(old), _) if old == *new => Ok(()),
            (Some(Value::Object(old)), Value::Object(members)) if !old.is_empty() => {
                (members.iter()).try_for_each(|(key, value)| self.set(&below, key, value))
            }
            (Some(Value::String(_)), Value::String(_)) => self.replace(&below, new),
            _ => self.change(
                pointer,
                |map| json::set(map, &[key], new.clone()),
                |editor, map| editor.setting(map, key, Some(new)),
            ),
        }
    }

    /// Removes `key` from the map at `pointer`, if it is there. Its comments stay.
    pub fn remove(&mut self, pointer: &str, key: &str) -> Result<(), Fault> {
        if self
            .node(pointer)
            .is_none_or(|map| map.member(key).is_none())
        {
            return Ok(());
        }
        self.change(
            pointer,
            |map| drop(json::remove(map, &[key])),
            |editor, map| editor.setting(map, key, None),
        )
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
        if let (None, Some((parent, name))) = (self.node(pointer), pointer.rsplit_once('/')) {
            return self.set(parent, name, &json!({key: [item]}));
        }
        let extend = |map: &mut Value| {
            let mut list = json::items(&map[key]).to_vec();
            list.push(item.clone());
            json::set(map, &[key], list);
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
            let (before, rest) = (self.text.get(..range.start)?, self.text.get(range.end..)?);
            // Blank lines at the end of a `|+` block are a part of its value.
            let blank = rest
                .split_inclusive('\n')
                .take_while(|it| it.trim().is_empty());
            let (blank, later) = rest.split_at(blank.map(str::len).sum());
            let texts = [[before, &new, blank, later], [before, blank, &new, later]];
            let mut texts = texts.into_iter().map(|parts| parts.concat());
            texts.find(|text| self.parse(text).is_some_and(|it| values(&it) == wanted))
        };
        self.text = attempt().ok_or_else(|| Fault {
            position: self.node(pointer).map(|it| it.at),
            ..Fault::in_file(
                &self.file,
                "this cannot be edited without changing something else, probably because of an anchor or alias",
                "write the value out, or make the change by hand",
            )
        })?;
        Ok(())
    }

    fn parse(&self, text: &str) -> Option<Vec<Node>> {
        let mut nodes = Vec::new();
        let faults = yaml::parse(&self.file, text, |node| nodes.push(node));
        faults.is_empty().then_some(nodes)
    }

    /// Gives `key` a new value, or with none removes it.
    fn setting(&self, map: &Node, key: &str, new: Option<&Value>) -> Option<Splice> {
        let column = map.at.column as usize - 1;
        let Some(member) = map.member(key) else {
            return self.adding(map, key, new?);
        };
        let (start, line) = self.lines().nth(member.key_at.line as usize - 1)?;
        if map.flow {
            let end = member.value.span.end as usize;
            if let Some(new) = new {
                return Some((span(&member.value), self.inline(new, 0, false)));
            }
            let start = start
                + line
                    .char_indices()
                    .nth(member.key_at.column as usize - 1)?
                    .0;
            let (before, rest) = (
                self.text.get(..start)?.trim_end(),
                self.text.get(end..)?.trim_start(),
            );
            // One of the commas beside it goes too.
            return Some(match rest.strip_prefix(',') {
                Some(rest) => (
                    start..self.text.len() - rest.trim_start().len(),
                    String::new(),
                ),
                None => (before.trim_end_matches(',').len()..end, String::new()),
            });
        }
        let end = self.block_end(member.key_at.line, column, "- ");
        let comments = self.text.get(start..end)?.lines().filter_map(|line| {
            let mut marks = line.match_indices('#').map(|(at, _)| line.split_at(at));
            let (_, comment) =
                marks.find(|(before, _)| before.is_empty() || before.ends_with([' ', '\t']))?;
            Some(format!("{comment}\n"))
        });
        let lines = match new {
            Some(new) => to_yaml(&json!({key: new})),
            None if map.members().count() == 1 => "{}".into(),
            None => String::new(),
        };
        Some((
            start..end,
            indented(&(String::from_iter(comments) + &lines), column),
        ))
    }

    fn adding(&self, map: &Node, key: &str, value: &Value) -> Option<Splice> {
        let column = map.at.column as usize - 1;
        if !map.flow {
            let lines = to_yaml(&json!({key: value}));
            return Some(self.insert_lines(
                self.block_end(map.at.line, column, ""),
                column,
                &lines,
            ));
        }
        let Some((_, last)) = map
            .members()
            .max_by_key(|(_, member)| member.value.span.end)
        else {
            return Some((span(map), self.inline(&json!({key: value}), 0, false)));
        };
        let own_line = last.key_at.line > map.at.line;
        let indent = last.key_at.column as usize - 1;
        let name = self.inline(&key.into(), 0, false);
        let text = format!("{name}: {}", self.inline(value, indent, own_line));
        Some(after(&last.value, own_line.then_some(indent), &text))
    }

    fn appending(&self, map: &Node, key: &str, item: &Value) -> Option<Splice> {
        let column = map.at.column as usize - 1;
        let list = json!([item]);
        let Some(member) = map.member(key) else {
            return self.adding(map, key, &list);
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
                // Entries that are commented out would become text of a block above them.
                let end = self.block_end(member.key_at.line, column, "- ");
                let below = self.text.get(start + line.len()..end)?.lines();
                let below = String::from_iter(below.map(|it| format!("{it}\n")));
                let text = format!("{comment}\n{below}{}", indented(&to_yaml(&list), column));
                Some((start + head.len()..end, text))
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
        && text("/metadata/namespace") == document.written_namespace().as_deref()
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
        edit: impl Fn(&mut Editor) -> Result<(), Fault>,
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
    fn a_member_is_set_or_removed_and_its_comments_stay() {
        let new = json!({"a": "x", "b": "z"});
        for (before, set, removed) in [
            (
                "spec:\n  x: 1\n",
                "spec:\n  x: 1\n  k:\n    a: x\n    b: z\n",
                "spec:\n  x: 1\n",
            ),
            (
                "spec:\n  k: # c\n    a: old # d\n  x: 1\n",
                "spec:\n  k: # c\n    a: x # d\n    b: z\n  x: 1\n",
                "spec:\n  # c\n  # d\n  x: 1\n",
            ),
            (
                "spec:\n  k:\n  - 1\n# z\n",
                "spec:\n  k:\n    a: x\n    b: z\n# z\n",
                "spec:\n  {}\n# z\n",
            ),
            (
                "spec: {k: 1, x: 1}\n",
                "spec: {k: {a: x, b: z}, x: 1}\n",
                "spec: {x: 1}\n",
            ),
            (
                "spec: {x: 1, k: {}}\n",
                "spec: {x: 1, k: {a: x, b: z}}\n",
                "spec: {x: 1}\n",
            ),
        ] {
            for line_end in ["\n", "\r\n"] {
                let file = |text| format!("{HEAD}{text}").replace('\n', line_end);
                assert_eq!(
                    edited(&file(before), |it| it.set("/spec", "k", &new)).unwrap(),
                    file(set)
                );
                assert_eq!(
                    edited(&file(before), |it| it.remove("/spec", "k")).unwrap(),
                    file(removed)
                );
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
