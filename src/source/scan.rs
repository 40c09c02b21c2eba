//! Finds and parses what is to be read under some paths of a tree.

use std::collections::HashSet;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::folders::{FOLDER_FILE, Folders};
use super::helm::CHART_FILE;
use super::parsed::{Parsed, Parser};
use super::tree::{DeadEnd, Kind, Node, Sighting, Tree, ancestors, join, split, usable};
use super::{Error, builds, kustomize};
use crate::model::{Fault, Position};

pub const IGNORE_FILE: &str = ".stackpullignore";
pub const MAX_DEPTH: usize = 128;
const MAX_SETS: usize = 20_000;
/// Ten Git trees that each hold the next one ten times are ten billion paths.
const MAX_PATHS: usize = 1_000_000;

#[derive(Clone, Default)]
pub struct Scan {
    pub parsed: Vec<Arc<Parsed>>,
    /// The links, ignore files and folder files that decided what was read, and the paths that were missing.
    pub signposts: Vec<Sighting>,
    /// The paths asked for that the tree does not have.
    pub missing: Vec<String>,
}

impl Scan {
    /// In history, a chart that cannot be fetched today must not pass for one that was broken then.
    pub fn without_outages(self) -> Result<Self, Error> {
        let failed = self.parsed.iter().filter(|it| {
            it.circumstances
                .as_ref()
                .is_some_and(|it| it.retry.is_some())
        });
        match failed.flat_map(|it| &it.manifest.faults).next() {
            Some(fault) => Err(Error::new(
                format!("{}: {}", fault.place(), fault.message),
                &fault.remedy,
            )),
            None => Ok(self),
        }
    }
}

pub fn is_manifest(path: &str) -> bool {
    split(path).1 != FOLDER_FILE
        && path.rsplit_once('.').is_some_and(|(_, extension)| {
            let known = ["yaml", "yml", "json"];
            known.iter().any(|one| extension.eq_ignore_ascii_case(one))
        })
}

/// With `names`, files that cannot hold an object of one of these names may be left out.
pub fn scan(
    tree: &dyn Tree,
    paths: &[String],
    parser: &mut Parser,
    names: Option<&[Arc<str>]>,
) -> Result<Scan, Error> {
    let finder = Finder::over(tree, paths)?;
    let Finder {
        mut scan,
        mut files,
        kustomizations,
        asked,
        charts,
        ..
    } = finder;
    let mut folders = Folders::new(tree);
    let built = kustomize::build(tree, (&kustomizations, &asked), &mut folders, parser)?;
    files.retain(|file| asked.contains(&file.path) || !built.taken.has_file(&file.path));
    let unused = charts.iter().filter(|file| !built.taken.has_file(file));
    scan.parsed
        .extend(unused.map(|file| Arc::new(unused_chart(file))));
    let mut sets = 0;
    for parsed in built.parsed {
        count_sets(&mut sets, &parsed)?;
        scan.parsed.push(parsed);
    }
    for file in &files {
        if let Some(parsed) = parser.file(tree, file, &folders.of(split(&file.path).0)?, names)? {
            count_sets(&mut sets, &parsed)?;
            scan.parsed.push(parsed);
        }
    }
    let quick = scan.parsed.len();
    builds::finish(built.due, &mut scan.parsed, parser)?;
    scan.parsed[quick..]
        .iter()
        .try_for_each(|it| count_sets(&mut sets, it))?;
    scan.signposts.append(&mut folders.seen);
    scan.parsed.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(scan)
}

/// Its templates are no manifests, and without values it may not be what anybody wants.
fn unused_chart(file: &Arc<str>) -> Parsed {
    let (home, name) = split(split(file).0);
    let message = format!(
        "no kustomization uses this chart; that of a new top folder would, with `helmGlobals: {{chartHome: ../{home}}}` \
         and `helmCharts: [{{name: {name}, releaseName: {name}}}]`"
    );
    let mut parsed = Parsed::broken(file, Vec::new(), Vec::new());
    parsed.manifest.skipped.push(Fault::in_file(
        file,
        message,
        "list it in .stackpullignore to silence this",
    ));
    parsed
}

/// What the kustomizations of the whole tree take in. None of them is built.
pub fn taken(tree: &dyn Tree) -> Result<kustomize::Taken, Error> {
    kustomize::Taken::by(tree, &Finder::over(tree, &[String::new()])?.kustomizations)
}

fn count_sets(sets: &mut usize, parsed: &Parsed) -> Result<(), Error> {
    let documents = parsed.manifest.documents.iter();
    *sets += documents
        .filter(|document| document.kind == crate::model::Kind::STACK_SET)
        .count();
    match *sets > MAX_SETS {
        true => Err(Error::new(
            format!(
                "there are more than 20,000 StackSets, from {} on",
                parsed.path
            ),
            "share them out among several agents, each with its own --path and --id",
        )),
        false => Ok(()),
    }
}

struct Finder<'a> {
    tree: &'a dyn Tree,
    scan: Scan,
    files: Vec<Node>,
    /// Also the folders of charts that are asked for.
    kustomizations: Vec<Arc<str>>,
    /// The Chart.yaml of each other chart.
    charts: Vec<Arc<str>>,
    /// What the paths themselves lead to.
    asked: HashSet<Arc<str>>,
    /// Overlapping paths, and links, come to a file more than once.
    visited: HashSet<Arc<str>>,
    /// The folders that are being read, outermost first.
    inside: Vec<Arc<str>>,
    /// The ignore files in force with their folders, outermost first.
    rules: Vec<(String, Gitignore)>,
    paths: usize,
}

impl<'a> Finder<'a> {
    fn over(tree: &'a dyn Tree, paths: &[String]) -> Result<Self, Error> {
        let mut finder = Self {
            tree,
            scan: Scan::default(),
            files: Vec::new(),
            kustomizations: Vec::new(),
            charts: Vec::new(),
            asked: HashSet::new(),
            visited: HashSet::new(),
            inside: Vec::new(),
            rules: Vec::new(),
            paths: 0,
        };
        paths.iter().try_for_each(|path| finder.start(path))?;
        let (asked, folder) = (&finder.asked, |file: &Arc<str>| Arc::from(split(file).0));
        let named = finder
            .charts
            .extract_if(.., |file| asked.contains(&folder(file)));
        finder
            .kustomizations
            .extend(named.map(|file| folder(&file)));
        Ok(finder)
    }

    /// What is asked for by name is read, whatever its extension or the ignore files say.
    fn start(&mut self, path: &str) -> Result<(), Error> {
        let mut seen = Vec::new();
        let node = self.tree.resolve(path, &mut seen)?;
        self.scan.signposts.extend_from_slice(&seen);
        self.asked.extend(node.iter().map(|node| node.path.clone()));
        match node {
            Err(DeadEnd::Missing) => self.scan.missing.push(path.to_owned()),
            Err(end) => self.refuse(&path.into(), end.fault(path), seen),
            Ok(node)
                if node.kind == Kind::File
                    && (kustomize::FILE_NAMES.contains(&node.name())
                        || node.name() == CHART_FILE) =>
            {
                let folder: Arc<str> = split(&node.path).0.into();
                self.asked.insert(folder.clone());
                if self.visited.insert(folder.clone()) {
                    self.kustomizations.push(folder);
                }
            }
            Ok(node) if node.kind == Kind::File => self.file(node),
            Ok(node) => {
                self.rules.clear();
                for above in Vec::from_iter(ancestors(path)).into_iter().rev() {
                    self.read_rules(above)?;
                }
                self.folder(path, &node)?;
            }
        }
        Ok(())
    }

    fn refuse(&mut self, path: &Arc<str>, fault: Fault, seen: Vec<Sighting>) {
        if self.visited.insert(path.clone()) {
            let parsed = Parsed::broken(path, vec![fault], seen);
            self.scan.parsed.push(Arc::new(parsed));
        }
    }

    fn file(&mut self, file: Node) {
        if self.visited.insert(file.path.clone()) {
            self.files.push(file);
        }
    }

    /// `way` is the path by which we came, links and all. Ignore patterns see that one.
    fn folder(&mut self, way: &str, folder: &Node) -> Result<(), Error> {
        if !self.visited.insert(folder.path.clone()) {
            return Ok(());
        }
        let nodes = self.tree.list(folder)?;
        self.paths += nodes.len();
        if self.paths > MAX_PATHS || self.inside.len() > MAX_DEPTH {
            return Err(Error::new(
                format!("/{way} is beyond a million paths, or 128 folders deep"),
                "narrow --path, or list what is no manifest in .stackpullignore",
            ));
        }
        let rules = self.rules.len();
        if nodes.iter().any(|node| node.name() == IGNORE_FILE) {
            self.read_rules(way)?;
        }
        let find = |names: &[&str]| {
            nodes.iter().find(|node| {
                node.kind != Kind::Folder
                    && names.contains(&node.name())
                    && !self.is_ignored(&join(way, node.name()), false)
            })
        };
        let (kustomization, chart) = (find(&kustomize::FILE_NAMES), find(&[CHART_FILE]));
        match (kustomization, chart) {
            (Some(_), _) => self.kustomizations.push(folder.path.clone()),
            (None, chart) => self.charts.extend(chart.map(|it| it.path.clone())),
        }
        if kustomization.or(chart).is_some() {
            self.rules.truncate(rules);
            return Ok(());
        }
        self.inside.push(folder.path.clone());
        for node in nodes.iter() {
            if node.kind != Kind::File || is_manifest(&node.path) {
                self.entry(&join(way, node.name()), node)?;
            }
        }
        self.inside.pop();
        self.rules.truncate(rules);
        Ok(())
    }

    fn entry(&mut self, way: &str, node: &Node) -> Result<(), Error> {
        let mut seen = Vec::new();
        let target = match node.kind {
            Kind::File | Kind::Folder => Ok(node.clone()),
            Kind::Link | Kind::Submodule => self.tree.resolve(&node.path, &mut seen)?,
        };
        self.scan.signposts.extend_from_slice(&seen);
        let is_file = matches!(&target, Ok(target) if target.kind == Kind::File);
        if self.is_ignored(way, !is_file) {
            return Ok(());
        }
        match target {
            Ok(file) if is_file && is_manifest(way) => self.file(file),
            Ok(_) if is_file => {}
            Ok(folder) if node.kind == Kind::Link && self.is_inside(&folder.path) => {
                self.refuse(&node.path, DeadEnd::Loop.fault(&node.path), seen);
            }
            Ok(folder) => self.folder(way, &folder)?,
            Err(end) => self.refuse(&node.path, end.fault(&node.path), seen),
        }
        Ok(())
    }

    fn is_inside(&self, folder: &str) -> bool {
        let mut open = self.inside.iter();
        open.any(|open| **open == *folder || ancestors(open).any(|above| above == folder))
    }

    /// As in Git, the nearest file with a pattern that matches decides.
    fn is_ignored(&self, way: &str, is_folder: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().map(|(folder, rules)| {
            let below = way.strip_prefix(folder.as_str()).unwrap_or(way);
            rules.matched(below.trim_start_matches('/'), is_folder)
        });
        let verdict = verdicts.find(|verdict| !verdict.is_none());
        verdict.is_some_and(|verdict| verdict.is_ignore())
    }

    /// To go on without a bad ignore file would apply what it keeps out, so it is an `Error`.
    fn read_rules(&mut self, folder: &str) -> Result<(), Error> {
        let path = join(folder, IGNORE_FILE);
        let seen = &mut self.scan.signposts;
        let file = match self.tree.resolve(&path, seen)? {
            Ok(file) if file.kind == Kind::File => file,
            Ok(_) | Err(DeadEnd::Missing) => return Ok(()),
            Err(end) => return Err(bad_rules(&end.fault(&path))),
        };
        let bytes = usable(&path, self.tree.read_noting(&file, seen)?);
        let rules = bytes.and_then(|bytes| patterns(&path, &bytes));
        let rules = rules.map_err(|fault| bad_rules(&fault))?;
        self.rules.push((split(&path).0.to_owned(), rules));
        Ok(())
    }
}

fn bad_rules(fault: &Fault) -> Error {
    Error::new(
        format!("{}: {}", fault.place(), fault.message),
        "make it a file of gitignore patterns, in UTF-8",
    )
}

fn patterns(path: &str, bytes: &[u8]) -> Result<Gitignore, Fault> {
    let fault = |message: String| Fault::in_file(path, message, "");
    if bytes.contains(&0) {
        return Err(fault("the file is not UTF-8".into()));
    }
    let text = String::from_utf8_lossy(bytes);
    let mut builder = GitignoreBuilder::new(".");
    for (line, pattern) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        builder.add_line(None, pattern).map_err(|error| Fault {
            position: Some(Position { line, column: 1 }),
            ..fault(error.to_string())
        })?;
    }
    builder.build().map_err(|error| fault(error.to_string()))
}
