//! Reads the `.stackpull.yaml` of a folder, and those above it.

use std::collections::HashMap;
use std::sync::Arc;

use super::Error;
use super::tree::{DeadEnd, Kind, Sighting, Tree, clean, join, split, usable};
use crate::manifest::Report;
use crate::manifest::folder::{Folder, is_within};
use crate::model::{Fault, closest, shown};
use crate::yaml::{self, Body, Node, Scalar};

pub const FOLDER_FILE: &str = ".stackpull.yaml";
/// To pass it over would put its objects in another namespace.
pub const MISNAMED: &str = ".stackpull.yml";
const FIELDS: [&str; 3] = ["namespace", "after", "adopt"];

pub struct Folders<'a> {
    tree: &'a dyn Tree,
    known: HashMap<String, Arc<Folder>>,
    /// The files that were found.
    pub seen: Vec<Sighting>,
}

impl<'a> Folders<'a> {
    pub fn new(tree: &'a dyn Tree) -> Self {
        Self {
            tree,
            known: HashMap::new(),
            seen: Vec::new(),
        }
    }

    pub fn of(&mut self, folder: &str) -> Result<Arc<Folder>, Error> {
        if let Some(known) = self.known.get(folder) {
            return Ok(known.clone());
        }
        let mut found = match folder {
            "" => Arc::default(),
            _ => self.of(split(folder).0)?,
        };
        let (path, mut seen) = (join(folder, FOLDER_FILE), Vec::new());
        let misnamed = join(folder, MISNAMED);
        if self.tree.resolve(&misnamed, &mut Vec::new())?.is_ok() {
            let fault = Fault::in_file(
                &misnamed,
                "this file is not read",
                format!("rename it to {FOLDER_FILE}"),
            );
            Arc::make_mut(&mut found).faults.push(fault);
        }
        match self.tree.resolve(&path, &mut seen)? {
            Err(DeadEnd::Missing) if seen.iter().all(|it| it.id.is_none()) => seen.clear(),
            Err(end) => Arc::make_mut(&mut found).faults.push(end.fault(&path)),
            Ok(file) if file.kind == Kind::File => {
                let bytes = usable(&path, self.tree.read_noting(&file, &mut seen)?);
                self.read(&path, bytes, Arc::make_mut(&mut found))?;
            }
            Ok(_) => {}
        }
        self.seen.append(&mut seen);
        self.known.insert(folder.into(), found.clone());
        Ok(found)
    }

    fn read(
        &self,
        path: &str,
        bytes: Result<Vec<u8>, Fault>,
        into: &mut Folder,
    ) -> Result<(), Error> {
        let mut documents = Vec::new();
        let syntax = bytes.and_then(|bytes| {
            // As a failed `generate > file` leaves it. Its objects would all move to another namespace.
            if bytes.is_empty() {
                return Err(Fault::in_file(
                    path,
                    "the file is empty",
                    "write its settings or a comment, or delete it",
                ));
            }
            let (text, _) = yaml::decode(path, &bytes)?;
            Ok(yaml::parse(path, &text, |it| documents.push(it)))
        });
        let syntax = syntax.unwrap_or_else(|fault| vec![fault]);
        documents.retain(|_| syntax.is_empty());
        into.faults.extend(syntax);
        into.home = Some(split(path).0.into());
        let file = path.into();
        for document in &documents {
            let mut report = Report::new(&file, document, false);
            report.flaws(document, &mut String::new());
            if report.faults.is_empty() {
                self.fields(path, &mut report, into)?;
            }
            into.faults.append(&mut report.faults);
        }
        Ok(())
    }

    fn fields(&self, path: &str, report: &mut Report, into: &mut Folder) -> Result<(), Error> {
        let all = report.root;
        if !matches!(all.body, Body::Map(_)) {
            report.add_at(
                all.at,
                "this is not a map of settings",
                "write lines such as `namespace: shop`",
            );
        }
        for (name, member) in all.members() {
            let value = &member.value;
            match (name.as_str(), &value.body) {
                ("namespace", _) => match value.text().filter(|it| is_namespace(it)) {
                    Some(namespace) => into.namespace = Some(namespace.into()),
                    None => report.add_at(
                        value.at,
                        "this is no name for a namespace",
                        "use 1 to 63 lower-case letters, digits and dashes",
                    ),
                },
                ("adopt", Body::Scalar(Scalar::Bool(adopts), _)) => into.adopts = *adopts,
                ("adopt", _) => {
                    report.add_at(value.at, "`adopt` takes true or false", "write one of them")
                }
                ("after", Body::List(items)) => {
                    (items.iter()).try_for_each(|it| self.after(path, it, report, into))?
                }
                ("after", _) if value.is_null() => {}
                ("after", _) => self.after(path, value, report, into)?,
                _ => report.add_at(
                    member.key_at,
                    format!("{} is no setting of a folder", shown(name)),
                    closest(name, FIELDS)
                        .map_or("use `namespace`, `after` or `adopt`".into(), |near| {
                            format!("did you mean `{near}`?")
                        }),
                ),
            }
        }
        Ok(())
    }

    fn after(
        &self,
        path: &str,
        value: &Node,
        report: &mut Report,
        into: &mut Folder,
    ) -> Result<(), Error> {
        let (own, written) = (split(path).0, value.written().unwrap_or_default());
        let target = self
            .tree
            .resolve(&clean(&join(own, written)), &mut Vec::new())?;
        match target
            .ok()
            .filter(|it| it.kind == Kind::Folder && !written.starts_with('/'))
        {
            None => report.add_at(
                value.at,
                format!("{} is no folder of this repository", shown(written)),
                "write its path from this file, such as `../database`",
            ),
            Some(target) if is_within(own, &target.path) => report.add_at(
                value.at,
                format!(
                    "{} holds this folder, which would wait for itself",
                    shown(written)
                ),
                "name a folder beside this one, such as `../database`",
            ),
            Some(target) => {
                let cycle = Fault {
                    position: Some(value.at),
                    ..Fault::in_file(
                        path,
                        format!(
                            "{} waits for this folder in turn, so neither can go first",
                            shown(written)
                        ),
                        format!("remove one `after` of the cycle from its {FOLDER_FILE}"),
                    )
                };
                into.after.push((target.path.to_string(), cycle));
            }
        }
        Ok(())
    }
}

pub fn is_namespace(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&text.len()) && text.chars().all(is_allowed) && text.trim_matches('-') == text
}
