//! Reads the documents of one file.

use std::sync::Arc;

use super::recognise::{Recognised, Type, recognise};
use super::report::Report;
use super::{Content, Manifest, encrypted, hooks, object, wrapped};
use crate::model::Fault;
use crate::sops::{self, Keys, Secrecy, Tokens, View};
use crate::yaml::{self, Node};

/// Enough to mend at one go; a file of nothing but faults must not fill the memory.
const MAX_FAULTS: usize = 1000;

/// Reads one file. `file` is its path from the repository's root, for messages.
pub fn read(file: &str, bytes: &[u8]) -> Manifest {
    read_with(file, bytes, &Keys::Missing)
}

pub fn read_with(file: &str, bytes: &[u8], keys: &Keys) -> Manifest {
    let mut reader = Reader::new(file);
    let syntax = match yaml::decode(file, bytes) {
        Ok((text, _)) if sops::may_be_encrypted(&text) => {
            let mut documents = Vec::new();
            let syntax = yaml::parse(file, &text, |node| documents.push(node));
            // Part of a file never matches its MAC, and that is no news.
            if syntax.is_empty() {
                let views = sops::views(file, &text, &documents, keys);
                views.iter().for_each(|view| reader.take_view(view));
            }
            syntax
        }
        Ok((text, _)) => yaml::parse(file, &text, |node| reader.take(&node, None, false)),
        Err(fault) => vec![fault],
    };
    reader.finish(syntax, keys)
}

/// Reads what kustomize has made of `file`, with `tokens` in place of encrypted values.
pub fn read_built(file: &str, object: &Node, tokens: &Tokens, keys: &Keys) -> Manifest {
    let mut reader = Reader::new(file);
    reader.take_view(&tokens.view(file, object));
    reader.finish(Vec::new(), keys)
}

struct Reader {
    file: Arc<str>,
    manifest: Manifest,
    /// Documents without a type. Alone they are some other tool's; beside objects they are likely
    /// the second half of one, cut off by a stray `---`.
    strays: Vec<Fault>,
}

impl Reader {
    fn new(file: &str) -> Self {
        Self {
            file: file.into(),
            manifest: Manifest::default(),
            strays: Vec::new(),
        }
    }

    fn take_view(&mut self, view: &View) {
        let first = self.manifest.documents.len();
        match (&view.secrecy, sops::hides_its_identity(&view.committed)) {
            (Secrecy::Clear, _) => return self.take(&view.committed, None, false),
            (Secrecy::Unopened, true) => {
                let reason = "its kind or name is encrypted, so only the agent can read it";
                let skipped = Fault::in_file(&self.file, reason, sops::ENCRYPT_ONLY_DATA);
                return self.manifest.skipped.push(skipped);
            }
            (Secrecy::Locked(fault), true) => return self.manifest.faults.push(fault.clone()),
            (Secrecy::Opened(plain), true) => {
                self.take(plain, None, true);
                for document in &mut self.manifest.documents[first..] {
                    encrypted::mark(Arc::make_mut(document));
                }
                return;
            }
            (_, false) => self.take(&view.committed, None, false),
        }
        let mut opened = Self::new(&self.file);
        if let Secrecy::Opened(plain) = &view.secrecy {
            opened.take(plain, None, view.has_secrets);
        }
        let mut opened = opened.manifest.documents.into_iter();
        for document in &mut self.manifest.documents[first..] {
            encrypted::settle(Arc::make_mut(document), view, opened.next());
        }
    }

    fn take(&mut self, node: &Node, list: Option<Type<'_>>, is_decrypted: bool) {
        let file = self.file.clone();
        if let Some(reason) = hooks::reason_to_skip(node) {
            return self.manifest.skipped.push(Fault {
                position: Some(node.at),
                ..Fault::in_file(
                    &file,
                    reason,
                    "to apply it like any object, remove its hook annotation",
                )
            });
        }
        let mut report = Report::new(&file, node, is_decrypted || may_be_secret(node, list));
        match recognise(&mut report, list) {
            Recognised::Object(identity) => {
                let document = object::document(&file, report, &identity);
                (self.manifest.documents).extend(hooks::split(document).into_iter().map(Arc::new));
            }
            Recognised::List(list, items) => {
                for item in items.iter().filter(|item| !item.is_null()) {
                    self.take(item, Some(list), is_decrypted);
                }
            }
            Recognised::Foreign(reason) => {
                let fault = Fault {
                    position: Some(node.at),
                    ..Fault::in_file(&file, reason, "list it in .stackpullignore to silence this")
                };
                match node.get("apiVersion").and(node.get("kind")) {
                    Some(_) => self.manifest.skipped.push(fault),
                    None if self.strays.len() < MAX_FAULTS => self.strays.push(fault),
                    None => {}
                }
            }
            Recognised::Broken if self.manifest.faults.len() < MAX_FAULTS => {
                report.flaws(node, &mut String::new());
                self.manifest.faults.append(&mut report.faults);
            }
            Recognised::Broken => {}
        }
    }

    fn finish(self, syntax: Vec<Fault>, keys: &Keys) -> Manifest {
        let mut manifest = self.manifest;
        for document in &mut manifest.documents {
            wrapped::decrypt(document, keys);
        }
        if manifest.documents.is_empty() {
            manifest.skipped.extend(self.strays.into_iter().take(1));
        } else {
            manifest.faults.extend(
                self.strays.into_iter().map(|stray| Fault {
                    message:
                        "this document has no `apiVersion` and `kind`, unlike others in its file"
                            .into(),
                    remedy: "add them, or delete the `---` that cuts it off from its object".into(),
                    ..stray
                }),
            );
        }
        // What stands beside a syntax error may be a fragment, whose missing name is no news.
        if !syntax.is_empty() {
            manifest.faults = syntax;
        }
        if manifest.faults.is_empty() {
            return manifest;
        }
        let mut faults = manifest.faults;
        faults.sort();
        // The cause comes first, since only the first fault reaches a status.
        for document in &manifest.documents {
            if let Content::Invalid(more) = &document.content {
                faults.extend(more.iter().cloned());
            }
        }
        Manifest {
            faults,
            ..Manifest::default()
        }
    }
}

/// True too when the kind is missing or mangled.
fn may_be_secret(node: &Node, list: Option<Type<'_>>) -> bool {
    let kind = node.get("kind").and_then(Node::text);
    let kind = kind.or(list.and_then(|list| list.kind.strip_suffix("List")));
    node.get("stringData").is_some()
        || kind.is_none_or(|kind| kind.is_empty() || kind.to_lowercase().starts_with("secret"))
}
