//! Collects the faults of one object, and decides what of its text they may show.

use std::sync::Arc;

use crate::model::{Fault, Position, shown};
use crate::yaml::{Body, Flaw, Node, escape, steps};

/// More would bury the first ones, and a small file of aliases can hold a great many.
pub(super) const MAX_FAULTS: usize = 100;

pub const FILL_IT_IN: &str =
    "write the real value: stackpull applies files as they are committed, and fills nothing in";

pub struct Report<'a> {
    file: &'a Arc<str>,
    pub root: &'a Node,
    /// Messages show no value, and no key that a mangled line may have made of a value.
    pub secret: bool,
    pub faults: Vec<Fault>,
    pub doubts: Vec<Fault>,
}

impl<'a> Report<'a> {
    pub fn new(file: &'a Arc<str>, root: &'a Node, secret: bool) -> Self {
        Self {
            file,
            root,
            secret,
            faults: Vec::new(),
            doubts: Vec::new(),
        }
    }

    pub fn add(&mut self, pointer: &str, message: impl Into<String>, remedy: impl Into<String>) {
        self.add_at(self.root.place(pointer), message, remedy);
    }

    /// One fault for each place: the first says the most, and others would follow from it.
    pub fn add_once(
        &mut self,
        pointer: &str,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        let at = Some(self.root.place(pointer));
        if !self.faults.iter().any(|fault| fault.position == at) {
            self.add(pointer, message, remedy);
        }
    }

    pub fn add_at(&mut self, at: Position, message: impl Into<String>, remedy: impl Into<String>) {
        let fault = self.fault(at, message, remedy);
        push(&mut self.faults, fault);
    }

    pub fn doubt(&mut self, at: Position, message: String, remedy: String) {
        let fault = self.fault(at, message, remedy);
        // No version of Kubernetes adds this many fields to a pod.
        match self.doubts.len() {
            MAX_FAULTS.. => push(&mut self.faults, fault),
            _ => self.doubts.push(fault),
        }
    }

    fn fault(&self, at: Position, message: impl Into<String>, remedy: impl Into<String>) -> Fault {
        Fault {
            file: self.file.clone(),
            position: Some(at),
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub fn key_place(&self, parent: &str, key: &str) -> Position {
        let member = self.root.find(parent).and_then(|node| node.member(key));
        member.map_or_else(|| self.root.place(parent), |member| member.key_at)
    }

    /// What a message calls the value at `pointer`: `image`, or `args[2]`.
    pub fn name(&self, pointer: &str) -> String {
        let (mut node, mut name) = (Some(self.root), String::new());
        for step in steps(pointer) {
            match node.map(|node| &node.body) {
                Some(Body::List(_)) => name.push_str(&format!("[{step}]")),
                _ => name = step.to_string(),
            }
            node = node.and_then(|node| node.get(&step));
        }
        if name.is_empty() {
            "the object".into()
        } else if self.secret && !(is_config_key(&name) && pointer.matches('/').count() <= 3) {
            "this key".into()
        } else {
            shown(&name)
        }
    }

    /// Whether looking for more faults would be wasted.
    pub fn is_full(&self) -> bool {
        self.faults.len() > MAX_FAULTS
    }

    pub fn is_flawed(&self, pointer: &str) -> bool {
        let node = self.root.find(pointer);
        node.is_some_and(|node| matches!(node.body, Body::Flawed(_)))
    }

    /// Reports the parts of the document that have no JSON value.
    pub fn flaws(&mut self, node: &Node, pointer: &mut String) {
        if let Body::Flawed(flaw) = node.body
            && !self.is_full()
        {
            let (message, remedy) = self.explain(flaw, pointer);
            self.add_at(node.at, message, remedy);
        }
        let length = pointer.len();
        let has_parts = |node: &Node| !matches!(node.body, Body::Scalar(..));
        for (index, item) in node
            .items()
            .iter()
            .enumerate()
            .filter(|(_, item)| has_parts(item))
        {
            pointer.push_str(&format!("/{index}"));
            self.flaws(item, pointer);
            pointer.truncate(length);
        }
        for (key, member) in node
            .members()
            .filter(|(_, member)| has_parts(&member.value))
        {
            pointer.extend(["/", &escape(key)]);
            self.flaws(&member.value, pointer);
            pointer.truncate(length);
        }
    }

    fn explain(&self, flaw: Flaw, pointer: &str) -> (String, &'static str) {
        let name = if self.secret && !matches!(pointer, "/apiVersion" | "/kind" | "/metadata") {
            "this key".into()
        } else {
            self.name(pointer)
        };
        match flaw {
            Flaw::Duplicate { first } => (
                format!("{name} is written twice, here and on line {}", first.line),
                match pointer {
                    "/apiVersion" | "/kind" | "/metadata" => "put a line `---` between two objects",
                    _ => "keep one of them",
                },
            ),
            Flaw::Placeholder => (
                format!("{name} holds an unfilled placeholder, {{{{…}}}}"),
                "write the real value, or put it in quotes if the braces are meant as text",
            ),
            Flaw::Key => (
                format!("{name} has a key that is null, a list or a map"),
                "put that key in quotes",
            ),
            Flaw::Merge => (
                format!("{name} has a `<<` that merges something other than a map"),
                "merge an alias of a map, as in `<<: *defaults`",
            ),
            Flaw::NotFinite => (
                format!("{name} is a number that JSON cannot hold"),
                "put it in quotes",
            ),
            Flaw::Indicator => (
                format!("{name} has a word that starts with ? or ! inside brackets"),
                "put that word in quotes",
            ),
            Flaw::Tag => (
                format!("{name} does not fit its `!!` tag"),
                "remove the tag",
            ),
        }
    }
}

fn push(list: &mut Vec<Fault>, mut fault: Fault) {
    if list.len() == MAX_FAULTS {
        fault.message = format!("this object has more than {MAX_FAULTS} faults");
        fault.remedy = "mend those, and the rest will be listed".into();
    }
    if list.len() <= MAX_FAULTS {
        list.push(fault);
    }
}

/// Whether Kubernetes takes it as a key of a ConfigMap or a Secret.
pub fn is_config_key(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key != "."
        && !key.starts_with("..")
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether text that should be a name, a version, a host or an image still holds the marks of a
/// template: `{{x}}`, `${X}`, `$(X)`, `$X`, `<x>`, `%{x}` or `__X__`.
pub fn has_placeholder(text: &str) -> bool {
    let pair = |open, close| {
        text.split_once(open)
            .is_some_and(|(_, rest): (_, &str)| rest.contains(close))
    };
    let shouted = text
        .split("__")
        .skip(1)
        .any(|part| part.starts_with(|c: char| c.is_ascii_uppercase()));
    text.contains('$') || pair("{", "}") || pair("<", ">") || (shouted && pair("__", "__"))
}
