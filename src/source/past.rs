//! What an unreadable file defined when it last parsed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Error;
use super::changes::Walk;
use super::git::Objects;
use super::kustomize::MAX_BUILT_COMMITS;
use super::parsed::{Parsed, Parser};
use super::scan::scan;
use super::tree::Sighting;
use crate::manifest::Manifest;
use crate::model::Fault;

/// Empty for what has never parsed, or has not built for `MAX_BUILT_COMMITS`.
pub type Past = Vec<Arc<Parsed>>;

/// The past of each broken path, kept for as long as it stays broken: a file
/// that has never parsed would otherwise cost its whole history at every commit.
#[derive(Default)]
pub struct Pasts {
    known: HashMap<Arc<str>, Known>,
    /// Of kustomizations with charts or remote parts. A search for their past could take hours.
    last_built: HashMap<Arc<str>, Arc<Parsed>>,
}

struct Known {
    seen: Vec<Sighting>,
    past: Past,
    /// Where it was found broken. A search that comes to one of these would go on to the same past.
    commits: HashSet<git2::Oid>,
}

struct Search<'a> {
    broken: &'a Parsed,
    /// What decides whether it parses, at the commit where the walk stands.
    follows: Vec<Arc<str>>,
    /// Where it has been found broken so far.
    commits: HashSet<git2::Oid>,
    /// From when it was broken in another way.
    earlier: Option<Known>,
}

impl Pasts {
    pub fn of(&self, broken: &Parsed) -> &[Arc<Parsed>] {
        let past = self
            .known
            .get(&broken.path)
            .map_or(&[][..], |known| &known.past);
        match self.last_built.get(&broken.path) {
            Some(last) if past.is_empty() && broken.is_broken() => std::slice::from_ref(last),
            _ => past,
        }
    }

    /// Makes `of` answer for what is broken in `parsed`, by one walk back from `start`.
    pub fn learn(
        &mut self,
        parsed: &[Arc<Parsed>],
        history: Option<(&Objects, git2::Oid)>,
        parser: &mut Parser,
    ) -> Result<(), Error> {
        let mut earlier = std::mem::take(&mut self.known);
        let mut searches = Vec::new();
        let last = parsed.iter().filter(|it| it.is_built).filter_map(|it| {
            match it.manifest.documents.is_empty() {
                true => self.last_built.remove_entry(&it.path),
                false => it
                    .circumstances
                    .as_ref()
                    .map(|_| (it.path.clone(), it.clone())),
            }
        });
        self.last_built = last.collect();
        for broken in parsed
            .iter()
            .filter(|it| (it.is_broken() || it.is_empty()) && it.circumstances.is_none())
        {
            match earlier.remove(&broken.path) {
                Some(known) if known.seen == broken.seen => {
                    self.known.insert(broken.path.clone(), known);
                }
                earlier => searches.push(Search {
                    broken,
                    follows: Vec::new(),
                    commits: HashSet::new(),
                    earlier,
                }),
            }
        }
        let Some((objects, start)) = history.filter(|_| !searches.is_empty()) else {
            return Ok(());
        };
        let mut walk = Walk::from(objects, objects.commit(start)?);
        let mut due = std::mem::take(&mut searches);
        loop {
            for mut search in due {
                match search.look(objects, &mut walk, parser)? {
                    Some(past) => self.settle(search, past),
                    None => searches.push(search),
                }
            }
            if searches.is_empty() {
                return Ok(());
            }
            let Some(changes) = walk.step()? else {
                break;
            };
            let changed = |path: &Arc<str>| changes.iter().any(|change| change.ends(path));
            due = searches
                .extract_if(.., |search| search.follows.iter().any(changed))
                .collect();
        }
        for search in searches {
            self.settle(search, Past::new());
        }
        Ok(())
    }

    /// The fault of a file that is empty, and held objects before.
    pub fn of_emptied(&self, parsed: &Parsed) -> Option<Manifest> {
        let had_objects = self
            .of(parsed)
            .iter()
            .any(|past| !past.manifest.documents.is_empty());
        let fault = || {
            Fault::in_file(
                &parsed.path,
                "the file is empty, and defined objects before",
                "restore it; to remove its objects, delete the file",
            )
        };
        (had_objects && parsed.is_empty()).then(|| Manifest {
            faults: vec![fault()],
            ..Manifest::default()
        })
    }

    fn settle(&mut self, search: Search, past: Past) {
        let Parsed { path, seen, .. } = search.broken;
        let known = Known {
            seen: seen.clone(),
            past,
            commits: search.commits,
        };
        self.known.insert(path.clone(), known);
    }
}

impl Search<'_> {
    /// None if it is broken at this commit too.
    fn look(
        &mut self,
        objects: &Objects,
        walk: &mut Walk,
        parser: &mut Parser,
    ) -> Result<Option<Past>, Error> {
        let here = walk.commit.id;
        if let Some(earlier) = self.earlier.take_if(|known| known.commits.contains(&here)) {
            self.commits.extend(earlier.commits);
            return Ok(Some(earlier.past));
        }
        let path = self.broken.path.to_string();
        let found = scan(&objects.tree(&walk.commit), &[path], parser, None)?;
        let is_dangling = found.signposts.iter().any(|seen| seen.id.is_some());
        let is_broken = match found.missing.is_empty() {
            true => found
                .parsed
                .iter()
                .any(|parsed| parsed.is_broken() || parsed.is_empty()),
            false => is_dangling,
        };
        if !is_broken {
            return Ok(Some(found.parsed));
        }
        self.commits.insert(here);
        // It stays a fault, and while there is one, nothing is pruned.
        let is_slow = found.parsed.iter().any(|it| it.circumstances.is_some());
        if is_slow || (self.broken.is_built && self.commits.len() >= MAX_BUILT_COMMITS) {
            return Ok(Some(Past::new()));
        }
        let seen = found.parsed.iter().flat_map(|parsed| &parsed.seen);
        let seen = seen.chain(&found.signposts);
        self.follows = seen.map(|seen| seen.path.clone()).collect();
        self.follows.iter().for_each(|path| walk.follow(path));
        Ok(None)
    }
}
