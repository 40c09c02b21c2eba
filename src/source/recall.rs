//! The walk through history for versions that `traffic` names.
//!
//! Whether a commit has a version is decided by `Wanted::answer` on a snapshot of it. The work
//! here is to take few snapshots: each hunt knows which paths could change its answer, and
//! sleeps through the commits that leave those alone.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use git2::ErrorCode;

use super::Error;
use super::answers::{Answers, Memory, Remembered};
use super::changes::{Change, Walk};
use super::folders::{FOLDER_FILE, MISNAMED};
use super::git::{Ancestry, Commit, Objects, commit_id};
use super::kustomize::{self, MAX_BUILT_COMMITS};
use super::parsed::{Parsed, may_hold};
use super::reader::Loader;
use super::scan::{IGNORE_FILE, Scan, is_manifest, scan};
use super::tree::{Kind, split};
use crate::manifest::{self, Document, Lookup, Snapshot};
use crate::model::ObjectKey;
use crate::release::{self, Recalled, Wanted};

/// To skim files for a name is cheaper than to parse them, but only parsing is remembered.
const MAX_SKIMS: usize = 4;

type Paths = HashSet<Arc<str>>;

/// How far a search goes. What lies beyond gets no answer.
#[derive(Clone, Copy)]
pub struct Reach {
    pub commits: usize,
    /// Runs of kustomize.
    pub builds: usize,
}

impl Reach {
    pub const LATEST: Self = Self {
        commits: 32,
        builds: 2,
    };
    pub const NEAR: Self = Self {
        commits: 1000,
        builds: 10,
    };
    pub const ALL: Self = Self {
        commits: usize::MAX,
        builds: usize::MAX,
    };
}

/// On an error, `answers` has those that were found before it.
pub fn recall(
    objects: &Objects,
    loader: &mut Loader,
    memory: &Memory,
    reach: Reach,
    tip: Commit,
    wanted: &[Wanted],
    answers: &mut Answers,
) -> Result<(), Error> {
    let id = tip.id;
    let mut history = History {
        objects,
        loader,
        memory,
        reach,
        skims: 0,
    };
    let mut result = history.answer(tip.clone(), wanted, answers);
    for wanted in wanted.iter().filter(|it| it.rollback.is_some()) {
        result = result.and_then(|()| history.answer_for_rollback(&tip, wanted, answers));
    }
    memory.keep(id, answers);
    result
}

/// The search for one version. Its fields describe the commit where the walk stands.
struct Hunt<'a> {
    wanted: &'a Wanted,
    remembered: Option<Remembered>,
    state: State,
    /// The links and ignore files that decide what is read.
    signposts: Rc<Paths>,
    /// The commits at which kustomize had to run for it.
    built_commits: usize,
}

enum State {
    /// The set is here, with other versions. Only a change to this file matters.
    Following(Arc<Parsed>),
    /// The set is absent or broken, or has the version without being valid. It matters when one
    /// of `paths` or `unsure` changes, or when any file comes to define one of `keys`.
    Searching {
        keys: Vec<ObjectKey>,
        paths: Paths,
        unsure: Rc<Paths>,
    },
}

/// What a step means for a hunt.
#[derive(PartialEq)]
enum News {
    None,
    /// The file that it follows has changed.
    File,
    /// Anything may have changed.
    Snapshot,
}

struct History<'a> {
    objects: &'a Objects<'a>,
    loader: &'a mut Loader,
    memory: &'a Memory,
    reach: Reach,
    skims: usize,
}

impl<'a> History<'a> {
    fn answer(
        &mut self,
        tip: Commit,
        all: &'a [Wanted],
        answers: &mut Answers,
    ) -> Result<(), Error> {
        let mut ancestry = Ancestry::of(tip.id, self.reach.commits);
        let mut hunts = Vec::new();
        for wanted in BTreeSet::from_iter(all.iter().filter(|it| it.rollback.is_none())) {
            let remembered = self.memory.get(wanted);
            let answer = match (&remembered, &wanted.commit) {
                (Some(old), _) if old.tip == tip.id => old.answer.clone(),
                (Some(old), Some(_)) if ancestry.contains(self.objects, old.tip)? == Some(true) => {
                    old.answer.clone()
                }
                (_, Some(pin)) => match self.pinned(wanted, pin, &mut ancestry)? {
                    Some(answer) => answer,
                    None => continue,
                },
                (_, None) => {
                    hunts.push(Hunt {
                        wanted,
                        remembered,
                        state: State::Searching {
                            keys: vec![wanted.set.key()],
                            paths: Paths::new(),
                            unsure: Rc::default(),
                        },
                        signposts: Rc::default(),
                        built_commits: 0,
                    });
                    continue;
                }
            };
            answers.insert(wanted.clone(), answer);
        }
        self.walk(tip, hunts, answers)
    }

    fn answer_for_rollback(
        &mut self,
        tip: &Commit,
        wanted: &Wanted,
        answers: &mut Answers,
    ) -> Result<(), Error> {
        // What later commits do changes neither what a rollback has held, nor what has ended it.
        let mut ancestry = Ancestry::of(tip.id, self.reach.commits);
        if let Some(old) = self.memory.get(wanted)
            && ancestry.contains(self.objects, old.tip)? == Some(true)
        {
            answers.insert(wanted.clone(), old.answer);
            return Ok(());
        }
        let names = wanted
            .rollback
            .iter()
            .flat_map(|it| it.taken_back().chain([&it.to]));
        let stacks = Vec::from_iter(names.map(|name| Wanted::named(&wanted.set, name)));
        if !stacks.iter().all(|it| answers.contains_key(it)) {
            recall(
                self.objects,
                self.loader,
                self.memory,
                self.reach,
                tip.clone(),
                &stacks,
                answers,
            )?;
        }
        let Some(all) = Option::<Vec<_>>::from_iter(stacks.iter().map(|it| answers.get(it))) else {
            return Ok(());
        };
        let answer = match &all[..] {
            [taken_back @ .., Recalled::Found(to)] => {
                let taken_back = Vec::from_iter(taken_back.iter().filter_map(|it| it.found()));
                let (objects, tip) = (self.objects, tip.clone());
                super::revisions::ending(objects, self.loader, tip, wanted, (&taken_back, to))?
            }
            _ => Recalled::Unknown,
        };
        answers.insert(wanted.clone(), answer);
        Ok(())
    }

    /// None if it is out of reach.
    fn pinned(
        &mut self,
        wanted: &Wanted,
        pin: &str,
        ancestry: &mut Ancestry,
    ) -> Result<Option<Recalled>, Error> {
        let failed = |why: &str| Ok(Some(Recalled::Failed(format!("the commit {pin} {why}"))));
        if !(4..=40).contains(&pin.len()) || !pin.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return failed("is no commit id; write 4 to 40 hex digits, in quotes");
        }
        let found = match self.objects.repository.find_commit_by_prefix(pin) {
            Ok(commit) => Some(commit.id()),
            Err(error) if error.code() == ErrorCode::Ambiguous => {
                return failed("is ambiguous; write more of its digits");
            }
            Err(_) => None,
        };
        let is_ancestor =
            found.map_or(Ok(Some(false)), |id| ancestry.contains(self.objects, id))?;
        match (found, is_ancestor) {
            (_, None) => Ok(None),
            (Some(id), Some(true)) => {
                let (_, snapshot) = self.look(&self.objects.commit(id)?, &[wanted])?;
                let stack = wanted.answer(&snapshot);
                Ok(Some(stack.map_or(Recalled::Unknown, Recalled::Found)))
            }
            _ if self.objects.is_shallow() => Ok(Some(Recalled::Shallow)),
            _ => failed("is not reachable from the tip; pin a commit of this branch's history"),
        }
    }

    fn walk(
        &mut self,
        tip: Commit,
        hunts: Vec<Hunt<'a>>,
        answers: &mut Answers,
    ) -> Result<(), Error> {
        let mut walk = Walk::from(self.objects, tip);
        let known: HashSet<_> = (hunts.iter())
            .filter_map(|hunt| Some(hunt.remembered.as_ref()?.tip))
            .collect();
        let (mut due, mut hunts) = (hunts, Vec::new());
        let builds_before = self.loader.parser.builds;
        for steps in 0.. {
            if !due.is_empty() {
                hunts.extend(self.examine(&mut walk, due, answers)?);
                walk.everywhere = hunts.iter().any(Hunt::looks_everywhere);
            }
            let builds = self.loader.parser.builds - builds_before;
            if hunts.is_empty() || steps >= self.reach.commits || builds > self.reach.builds {
                return Ok(());
            }
            let Some(changes) = walk.step()? else {
                break;
            };
            if known.contains(&walk.commit.id) {
                hunts.retain(|hunt| match &hunt.remembered {
                    Some(old) if old.tip == walk.commit.id => {
                        answers.insert(hunt.wanted.clone(), old.answer.clone());
                        false
                    }
                    _ => true,
                });
            }
            due = match changes.is_empty() {
                true => Vec::new(),
                false => self.wake(&mut walk, &mut hunts, &changes)?,
            };
        }
        let end = match self.objects.ends_shallow(walk.commit.id) {
            true => Recalled::Shallow,
            false => Recalled::Unknown,
        };
        answers.extend(hunts.iter().map(|hunt| (hunt.wanted.clone(), end.clone())));
        Ok(())
    }

    /// Takes out the hunts that need a snapshot of the commit where the walk now stands.
    fn wake(
        &mut self,
        walk: &mut Walk,
        hunts: &mut Vec<Hunt<'a>>,
        changes: &[Change],
    ) -> Result<Vec<Hunt<'a>>, Error> {
        if changes.iter().any(rearranges) {
            return Ok(std::mem::take(hunts));
        }
        let defined = self.defined(hunts, changes)?;
        let mut due = Vec::new();
        for index in (0..hunts.len()).rev() {
            let hunt = &mut hunts[index];
            let is_due = match hunt.news(changes, &defined) {
                News::None => false,
                News::File => !self.keep_following(walk, hunt)?,
                News::Snapshot => true,
            };
            if is_due {
                due.push(hunts.swap_remove(index));
            }
        }
        Ok(due)
    }

    /// The objects of those changed files that may hold what some hunt is searching for.
    fn defined(&self, hunts: &[Hunt], changes: &[Change]) -> Result<Vec<Arc<Document>>, Error> {
        let keys = hunts.iter().flat_map(|hunt| match &hunt.state {
            State::Searching { keys, .. } => &keys[..],
            State::Following(_) => &[],
        });
        let names: Vec<_> = keys.map(|key| key.name.clone()).collect();
        let mut documents = Vec::new();
        for change in changes.iter().filter(|_| !names.is_empty()) {
            if let Some((Kind::File, id)) = change.older
                && (is_manifest(&change.path) || self.loader.paths.contains(&change.path))
                && let Some(bytes) = self.objects.blob(id)?
                && may_hold(&bytes, &names)
            {
                documents.extend(manifest::read(&change.path, &bytes).documents);
            }
        }
        Ok(documents)
    }

    /// Reads the hunt's file alone. True if the set is still in it, and still lacks the version.
    fn keep_following(&mut self, walk: &mut Walk, hunt: &mut Hunt) -> Result<bool, Error> {
        let State::Following(file) = &mut hunt.state else {
            return Ok(false);
        };
        let tree = self.objects.tree(&walk.commit);
        let path = [file.path.to_string()];
        let builds = self.loader.parser.builds;
        let found = scan(&tree, &path, &mut self.loader.parser, None)?;
        hunt.built_commits += usize::from(self.loader.parser.builds > builds);
        let [parsed] = &found.parsed[..] else {
            return Ok(false);
        };
        let set = self.find(parsed, &hunt.wanted.set.key());
        if set.is_none_or(|set| hunt.wanted.may_be_in(set))
            || hunt.built_commits > MAX_BUILT_COMMITS
        {
            return Ok(false);
        }
        parsed.seen.iter().for_each(|seen| walk.follow(&seen.path));
        *file = parsed.clone();
        Ok(true)
    }

    fn find<'p>(&self, parsed: &'p Parsed, key: &ObjectKey) -> Option<&'p Arc<Document>> {
        let mut documents = parsed.manifest.documents.iter();
        documents.find(|document| {
            let namespace = document
                .namespace
                .as_deref()
                .filter(|name| !name.is_empty());
            is_named(document, key)
                && namespace.unwrap_or(&self.loader.parser.default_namespace) == &*key.namespace
        })
    }

    /// Answers the hunts that this commit satisfies, and tells the others what to follow.
    fn examine(
        &mut self,
        walk: &mut Walk,
        due: Vec<Hunt<'a>>,
        answers: &mut Answers,
    ) -> Result<Vec<Hunt<'a>>, Error> {
        let wanted: Vec<_> = due.iter().map(|hunt| hunt.wanted).collect();
        let builds = self.loader.parser.builds;
        let (scan, snapshot) = self.look(&walk.commit, &wanted)?;
        let has_built = self.loader.parser.builds > builds;
        let signposts: Rc<Paths> = Rc::new(
            scan.signposts
                .iter()
                .map(|seen| seen.path.clone())
                .collect(),
        );
        signposts.iter().for_each(|path| walk.follow(path));
        let mut homes: BTreeMap<&str, Vec<&Arc<Parsed>>> = BTreeMap::new();
        let mut unsure = Paths::new();
        let inputs = inputs(&snapshot, &wanted);
        let names =
            (wanted.iter().map(|it| &*it.set.name)).chain(inputs.iter().map(|it| &*it.name));
        let names = BTreeSet::from_iter(names);
        for parsed in &scan.parsed {
            let documents = parsed.manifest.documents.iter();
            for document in documents.filter(|it| names.contains(&*it.name)) {
                // A set and its ConfigMap often share a name and a file, and that is one home.
                let files = homes.entry(&document.name).or_default();
                if files.last().is_none_or(|last| !Arc::ptr_eq(last, parsed)) {
                    files.push(parsed);
                }
            }
            if parsed.is_broken() || parsed.is_built {
                unsure.extend(parsed.seen.iter().map(|seen| seen.path.clone()));
            }
        }
        let unsure = Rc::new(unsure);
        let homes_of = |key: &ObjectKey| -> Vec<&Arc<Parsed>> {
            let named = homes.get(&*key.name).into_iter().flatten().copied();
            named
                .filter(|parsed| self.find(parsed, key).is_some())
                .collect()
        };
        let mut rest = Vec::new();
        for mut hunt in due {
            let (wanted, key) = (hunt.wanted, hunt.wanted.set.key());
            let set = snapshot.objects.get(&key);
            let candidate = set.filter(|set| wanted.may_be_in(set));
            if let Some(stack) = candidate.and_then(|_| wanted.answer(&snapshot)) {
                answers.insert(wanted.clone(), Recalled::Found(stack));
                continue;
            }
            hunt.built_commits += usize::from(has_built);
            if hunt.built_commits > MAX_BUILT_COMMITS {
                let why = "it is in none of the last 1,000 builds by kustomize; check its name, or pin it with `commit`";
                answers.insert(wanted.clone(), Recalled::Failed(why.into()));
                continue;
            }
            hunt.signposts = signposts.clone();
            hunt.state = match (candidate, &homes_of(&key)[..]) {
                (None, [home]) if set.is_some() => {
                    home.seen.iter().for_each(|seen| walk.follow(&seen.path));
                    State::Following(Arc::clone(home))
                }
                _ => {
                    let inputs = candidate.map(|set| release::inputs(&wanted.set, set));
                    let keys: Vec<_> = inputs.into_iter().flatten().chain([key]).collect();
                    let seen = keys.iter().flat_map(homes_of).flat_map(|home| &home.seen);
                    State::Searching {
                        paths: seen.map(|seen| seen.path.clone()).collect(),
                        keys,
                        unsure: unsure.clone(),
                    }
                }
            };
            rest.push(hunt);
        }
        Ok(rest)
    }

    /// A snapshot of a commit that is complete as far as these sets and their config go.
    fn look(&mut self, commit: &Commit, wanted: &[&Wanted]) -> Result<(Scan, Snapshot), Error> {
        if let Some(near) = self.loader.near_latest(self.objects, commit)? {
            return Ok(near);
        }
        self.skims += wanted.len();
        if self.skims <= MAX_SKIMS {
            let mut names: Vec<_> = wanted.iter().map(|one| one.set.name.clone()).collect();
            let mut taken = self.take(commit, Some(&names))?;
            let inputs = inputs(&taken.1, wanted);
            let sets = names.len();
            for input in &inputs {
                // Config is often named after its set, and was found along with it.
                if !names[..sets].iter().any(|set| input.name.contains(&**set)) {
                    names.push(input.name.clone());
                }
            }
            if names.len() > sets {
                taken = self.take(commit, Some(&names))?;
            }
            // What seems absent may be held by a file that was cut short before its name.
            let is_absent = |key| matches!(taken.1.lookup(key), Lookup::Absent);
            if !inputs.iter().any(is_absent) {
                return Ok(taken);
            }
        }
        self.take(commit, None)
    }

    fn take(
        &mut self,
        commit: &Commit,
        names: Option<&[Arc<str>]>,
    ) -> Result<(Scan, Snapshot), Error> {
        let scan = self
            .loader
            .scan(&self.objects.tree(commit), names)?
            .without_outages()?;
        let (id, history) = (commit_id(commit.id), (self.objects, commit.id));
        let snapshot = self.loader.assemble(&scan, Some(id), Some(history))?;
        Ok((scan, snapshot))
    }
}

impl Hunt<'_> {
    fn looks_everywhere(&self) -> bool {
        match &self.state {
            // An overlay that takes in this kustomization may appear in any folder.
            State::Following(file) => file.is_built,
            State::Searching { .. } => true,
        }
    }

    fn news(&self, changes: &[Change], defined: &[Arc<Document>]) -> News {
        let touched = |paths: &Paths| {
            changes
                .iter()
                .flat_map(Change::sightings)
                .any(|it| paths.contains(&*it))
        };
        let changed = |path: &str| changes.iter().any(|change| change.ends(path));
        let is_defined = |key| defined.iter().any(|document| is_named(document, key));
        match &self.state {
            _ if touched(&self.signposts) => News::Snapshot,
            State::Following(file) if file.seen.iter().any(|seen| changed(&seen.path)) => {
                News::File
            }
            State::Searching {
                keys,
                paths,
                unsure,
            } if touched(paths) || touched(unsure) || keys.iter().any(is_defined) => News::Snapshot,
            _ => News::None,
        }
    }
}

/// Whether a change may alter which files are read, and not only what one of them says.
fn rearranges(change: &Change) -> bool {
    let kinds = [change.newer, change.older.map(|(kind, _)| kind)];
    let name = split(&change.path).1;
    kinds.contains(&Some(Kind::Link))
        || [IGNORE_FILE, FOLDER_FILE, MISNAMED].contains(&name)
        || (kinds.contains(&None)
            && (kustomize::FILE_NAMES.contains(&name) || name == super::helm::CHART_FILE))
}

fn is_named(document: &Document, key: &ObjectKey) -> bool {
    document.name == *key.name && document.kind == key.kind
}

/// The config of those sets that may have the wanted version at this snapshot.
fn inputs(snapshot: &Snapshot, wanted: &[&Wanted]) -> Vec<ObjectKey> {
    let of = |wanted: &&Wanted| {
        let set = snapshot.objects.get(&wanted.set.key())?;
        (wanted.may_be_in(set)).then(|| release::inputs(&wanted.set, set))
    };
    wanted.iter().filter_map(of).flatten().collect()
}
