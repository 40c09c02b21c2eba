//! Which commit changed a set. One fetch can bring several, and then the tip is neither the one to
//! revert, nor does one commit's urgency extend to the sets of another.

use std::collections::BTreeMap;

use crate::manifest::{Content, Snapshot};
use crate::model::SetId;
use crate::plan::base::Author;
use crate::release::catalog::content;
use crate::release::{edits, touched};

/// Each costs a snapshot. What changed further back is put down to the tip.
pub const MOST_COMMITS: usize = 20;

#[derive(Clone)]
pub struct Found {
    pub author: Author,
    /// Otherwise the release is older than all these commits.
    pub has_made_the_release: bool,
}

/// `commits` are the tip and some before it, each with its own `change`. `parent_of` gives the snapshot
/// before the commit at that place, and an empty one where history ends. `is_first`: nothing is known
/// of any set's past.
pub fn find(
    tip: &Snapshot,
    commits: &[Author],
    is_first: bool,
    mut parent_of: impl FnMut(usize) -> Snapshot,
) -> BTreeMap<SetId, Found> {
    let mut authors = BTreeMap::<SetId, Found>::new();
    // One commit alone is the author of all that it changes.
    let matters = is_first || commits.len() > 1 || commits.iter().any(|it| it.is_urgent);
    let mut open = Vec::from_iter(matters.then(|| tip.sets()).into_iter().flatten());
    for (place, commit) in commits.iter().enumerate() {
        let Some(parent) = (!open.is_empty()).then(|| parent_of(place)) else {
            break;
        };
        let touched = touched::sets(&tip.objects.differing(&parent.objects), &parent, tip);
        open.retain(|set| {
            if !touched.contains(set) || content(set, tip) == content(set, &parent) {
                return true;
            }
            let found = authors.entry(set.clone()).or_insert_with(|| Found {
                author: Author {
                    change: None,
                    ..commit.clone()
                },
                has_made_the_release: false,
            });
            // To revert a commit that only edits `replicas` would leave the failing stack.
            let Kept { stacks, release } = kept(set, &parent, tip);
            if !stacks && found.author.change.is_none() {
                found.author.change.clone_from(&commit.change);
            }
            if !release && !std::mem::replace(&mut found.has_made_the_release, true) {
                found.author.commit = commit.commit.clone();
            }
            !found.has_made_the_release || found.author.change.is_none()
        });
    }
    authors
}

/// What is the same for a set in two snapshots.
pub struct Kept {
    /// Those that it declares, and which of them have weight.
    pub stacks: bool,
    /// It has a rollout, and the same stacks have weight.
    pub release: bool,
}

pub fn kept(set: &SetId, before: &Snapshot, after: &Snapshot) -> Kept {
    let has_rollout = (after.objects.get(&set.key()))
        .is_some_and(|it| matches!(&it.content, Content::StackSet(spec) if spec.rollout.is_some()));
    let [old, new] = [before, after].map(|it| edits::stacks(set, it));
    let weighted =
        |all: &[(String, bool)]| Vec::from_iter(all.iter().filter(|(_, has)| *has).cloned());
    Kept {
        release: has_rollout && weighted(&old) == weighted(&new),
        stacks: old == new,
    }
}
