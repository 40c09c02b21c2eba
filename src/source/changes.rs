//! A walk back along first parents that tells what each step changes in the paths it follows.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap, HashSet};

use git2::{ObjectType, Oid};

use super::Error;
use super::git::{Commit, Objects, RawEntry, malformed};
use super::scan::MAX_DEPTH;
use super::tree::{Kind, ancestors, split};

const MOST_EDITED_FOLDERS: usize = 1000;

/// A path that differs between a commit and its parent. A folder that both have is not one.
pub struct Change {
    pub path: String,
    pub newer: Option<Kind>,
    pub older: Option<(Kind, Oid)>,
}

impl Change {
    /// The paths of the sightings that it ends: its own, and that of its folder's names.
    pub fn sightings(&self) -> impl Iterator<Item = String> {
        let names = (self.newer.is_none() || self.older.is_none())
            .then(|| format!("{}/", split(&self.path).0));
        [self.path.clone()].into_iter().chain(names)
    }

    pub fn ends(&self, sighting: &str) -> bool {
        self.path == sighting
            || (sighting.ends_with('/') && self.sightings().any(|it| it == sighting))
    }
}

pub struct Walk<'a> {
    objects: &'a Objects<'a>,
    pub commit: Commit,
    /// The folders that a step looks into.
    folders: HashSet<String>,
    /// Look into all folders instead.
    pub everywhere: bool,
    /// Each folder as last read: one step's older side is the next one's newer side.
    trees: HashMap<String, (Oid, Entries)>,
}

/// A tree object.
struct Entries {
    bytes: Vec<u8>,
    /// Where each entry ends.
    ends: Vec<usize>,
}

impl Entries {
    fn of(bytes: Vec<u8>) -> Self {
        let next = |end: &usize| Some(end + RawEntry::length(&bytes[*end..])?);
        let ends = std::iter::successors(next(&0), next).collect();
        Self { bytes, ends }
    }

    /// As `differing`, where `older` has the same names, which is nearly always. In a folder of
    /// 1,000 files it need not look for the end of each one, and that is most of a step.
    fn with_other_ids<'a>(&'a self, older: &'a [u8]) -> Option<Vec<Pair<'a>>> {
        if older.len() != self.bytes.len() || self.ends.last() != Some(&older.len()) {
            return None;
        }
        let is_same = |start: usize, end: usize| self.bytes[start..end] == older[start..end];
        let (mut pairs, mut start) = (Vec::new(), 0);
        for ends in self.ends.chunks(32) {
            let last = *ends.last()?;
            for &end in if is_same(start, last) { &[] } else { ends } {
                if !is_same(start, end - 20) {
                    return None;
                }
                if !is_same(start, end) {
                    let entry = |bytes: &'a [u8]| RawEntry::take(&mut &bytes[start..]);
                    pairs.push((Some(entry(&self.bytes)?), Some(entry(older)?)));
                }
                start = end;
            }
            start = last;
        }
        Some(pairs)
    }
}

impl<'a> Walk<'a> {
    pub fn from(objects: &'a Objects<'a>, commit: Commit) -> Self {
        Self {
            objects,
            commit,
            folders: HashSet::new(),
            everywhere: false,
            trees: HashMap::new(),
        }
    }

    /// From now on, steps report changes to this path, and to whatever is beside it or beside
    /// a folder above it.
    pub fn follow(&mut self, path: &str) {
        for folder in ancestors(path) {
            if self.folders.contains(folder) {
                break;
            }
            self.folders.insert(folder.to_owned());
        }
    }

    /// Moves to the first parent. None where history ends.
    pub fn step(&mut self) -> Result<Option<Vec<Change>>, Error> {
        let Some(parent) = self.objects.first_parent(&self.commit)? else {
            return Ok(None);
        };
        let mut changes = Vec::new();
        if parent.tree != self.commit.tree {
            let (newer, older) = (Some(self.commit.tree), Some(parent.tree));
            self.compare("", newer, older, &mut changes)?;
        }
        self.commit = parent;
        Ok(Some(changes))
    }

    fn compare(
        &mut self,
        folder: &str,
        newer: Option<Oid>,
        older: Option<Oid>,
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        let newer = match self.trees.remove(folder) {
            Some((id, entries)) if Some(id) == newer => entries,
            _ => Entries::of(bytes(self.objects, newer)?),
        };
        let older_bytes = bytes(self.objects, older)?;
        let pairs = newer.with_other_ids(&older_bytes);
        let has_same_names = pairs.is_some();
        let pairs = pairs.or_else(|| differing(&newer.bytes, &older_bytes));
        let pairs = pairs.ok_or_else(|| malformed(folder))?;
        for (newer, older) in pairs {
            let Some(entry) = newer.or(older) else {
                continue;
            };
            let path = entry.path_in(folder);
            if entry.kind == Kind::Folder
                && (self.everywhere || self.folders.contains(&path))
                && ancestors(&path).count() <= MAX_DEPTH
            {
                let id = |entry: RawEntry| entry.id;
                self.compare(&path, newer.map(id), older.map(id), changes)?;
            }
            if entry.kind != Kind::Folder || newer.is_none() || older.is_none() {
                changes.push(Change {
                    path,
                    newer: newer.map(|entry| entry.kind),
                    older: older.map(|entry| (entry.kind, entry.id)),
                });
            }
        }
        if let Some(id) = older {
            let entries = match has_same_names {
                true => Entries {
                    bytes: older_bytes,
                    ..newer
                },
                false => Entries::of(older_bytes),
            };
            self.trees.insert(folder.to_owned(), (id, entries));
        }
        Ok(())
    }
}

/// The tree objects that the last comparison has read of its newer side.
#[derive(Default)]
pub struct Trees(HashMap<Oid, Vec<u8>>);

impl Trees {
    /// The files that the second tree has with other content. None if the two differ in anything else,
    /// or in very many folders.
    pub fn edited(&mut self, objects: &Objects, old: Oid, new: Oid) -> Option<Vec<(String, Oid)>> {
        if old == new {
            return Some(Vec::new());
        }
        let mut known = std::mem::take(&mut self.0);
        let read = |id| bytes(objects, Some(id)).ok();
        let (mut files, mut folders) = (Vec::new(), vec![(String::new(), old, new)]);
        for _ in 0..MOST_EDITED_FOLDERS {
            let Some((folder, old, id)) = folders.pop() else {
                return Some(files);
            };
            let (old, new) = (known.remove(&old).or_else(|| read(old))?, read(id)?);
            for (old, new) in differing(&old, &new)? {
                let (old, new) = old.zip(new)?;
                match (old.kind, new.kind) {
                    (Kind::File, Kind::File) => files.push((new.path_in(&folder), new.id)),
                    (Kind::Folder, Kind::Folder) => {
                        folders.push((new.path_in(&folder), old.id, new.id))
                    }
                    _ => return None,
                }
            }
            self.0.insert(id, new);
        }
        None
    }
}

/// The files that the second tree has with other content, or alone.
pub fn new_files(objects: &Objects, old: Oid, new: Oid) -> Result<BTreeSet<String>, Error> {
    let (mut files, mut folders) = (BTreeSet::new(), vec![(String::new(), Some(old), new)]);
    while let Some((folder, old, new)) = folders.pop() {
        let (old, new) = (bytes(objects, old)?, bytes(objects, Some(new))?);
        for (old, new) in differing(&old, &new).ok_or_else(|| malformed(&folder))? {
            match new {
                Some(it) if it.kind == Kind::Folder => {
                    folders.push((it.path_in(&folder), old.map(|it| it.id), it.id))
                }
                _ => files.extend(new.map(|it| it.path_in(&folder))),
            }
        }
    }
    Ok(files)
}

fn bytes(objects: &Objects, tree: Option<Oid>) -> Result<Vec<u8>, Error> {
    match tree {
        Some(id) => Ok(objects.read(id, ObjectType::Tree)?.data().to_vec()),
        None => Ok(Vec::new()),
    }
}

type Pair<'a> = (Option<RawEntry<'a>>, Option<RawEntry<'a>>);

/// The entries in which two tree objects differ, paired by name. None if one is malformed.
/// Equal runs are passed over as bytes.
fn differing<'a>(mut a: &'a [u8], mut b: &'a [u8]) -> Option<Vec<Pair<'a>>> {
    let mut pairs = Vec::new();
    while a != b {
        let chunks = a.chunks_exact(64).zip(b.chunks_exact(64));
        let mut equal = chunks.take_while(|(a, b)| a == b).count() * 64;
        while let Some(length) = RawEntry::length(a).filter(|length| *length <= equal) {
            (a, b, equal) = (&a[length..], &b[length..], equal - length);
        }
        let first = |mut bytes: &'a [u8]| match bytes {
            [] => Some((None, bytes)),
            _ => Some((Some(RawEntry::take(&mut bytes)?), bytes)),
        };
        let ((of_a, rest_of_a), (of_b, rest_of_b)) = (first(a)?, first(b)?);
        let order = match (&of_a, &of_b) {
            (Some(of_a), Some(of_b)) => sort_key(of_a).cmp(sort_key(of_b)),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let pair = (
            of_a.filter(|_| order.is_le()),
            of_b.filter(|_| order.is_ge()),
        );
        let content = |entry: Option<RawEntry>| entry.map(|entry| (entry.kind, entry.id));
        if content(pair.0) != content(pair.1) {
            pairs.push(pair);
        }
        a = if order.is_le() { rest_of_a } else { a };
        b = if order.is_ge() { rest_of_b } else { b };
    }
    Some(pairs)
}

/// Git sorts a folder as if its name ended in a slash.
fn sort_key<'a>(entry: &RawEntry<'a>) -> impl Iterator<Item = &'a u8> {
    let slash = (entry.kind == Kind::Folder).then_some(&b'/');
    entry.name.iter().chain(slash)
}
