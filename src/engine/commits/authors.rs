//! Which commit changed a set. One fetch can bring several, and then the tip is neither the one to
//! revert, nor does one commit's urgency extend to the sets of another.

use std::collections::BTreeMap;

use crate::manifest::{Content, Snapshot};
use crate::model::SetId;
use crate::plan::base::Author;
use crate::release::catalog::content;
use crate::release::edits;

/// Each costs a snapshot. What changed further back is put down to the tip.
pub const MOST_COMMITS: usize = 20;

#[derive(Clone)]
pub struct Found {
    pub author: Author,
    /// Otherwise the release is older than all these commits.
    pub has_made_the_release: bool,
}

/// `commits` are those of one fetch, the tip first. `parent_of` gives the snapshot before the
/// commit at that place, and none where history ends.
pub fn find(
    tip: &Snapshot,
    commits: &[Author],
    mut parent_of: impl FnMut(usize) -> Option<Snapshot>,
) -> BTreeMap<SetId, Found> {
    let mut authors = BTreeMap::new();
    let is_any_urgent = commits.iter().any(|commit| commit.is_urgent);
    // Only a rollout, or urgency, needs the author, and one commit alone is the author anyway.
    let matters = |set: &SetId| match tip.objects.get(&set.key()).map(|set| &set.content) {
        Some(Content::StackSet(spec)) if spec.rollout.is_some() && commits.len() > 1 => true,
        _ => is_any_urgent,
    };
    let sets = tip.sets().filter(matters);
    // Each with whether the commit that changed it last has been found.
    let mut open = Vec::from_iter(sets.map(|set| (content(&set, tip), set, false)));
    for (place, commit) in commits.iter().enumerate() {
        let Some(parent) = (!open.is_empty()).then(|| parent_of(place)).flatten() else {
            break;
        };
        open.retain_mut(|(at_tip, set, is_found)| {
            if *at_tip == content(set, &parent) {
                return true;
            }
            if !std::mem::replace(is_found, true) {
                let found = Found {
                    author: commit.clone(),
                    has_made_the_release: false,
                };
                authors.insert(set.clone(), found);
            }
            // To revert a commit that only edits `replicas` would leave the failing stack.
            let is_author = !keeps_its_release(set, &parent, tip);
            if let Some(found) = authors.get_mut(set).filter(|_| is_author) {
                found.author.commit = commit.commit.clone();
                found.has_made_the_release = true;
            }
            !is_author
        });
    }
    authors
}

/// For a set with a rollout: whether the same stacks have weight in both.
pub fn keeps_its_release(set: &SetId, before: &Snapshot, after: &Snapshot) -> bool {
    let has_rollout = (after.objects.get(&set.key()))
        .is_some_and(|it| matches!(&it.content, Content::StackSet(spec) if spec.rollout.is_some()));
    let weighted = |snapshot| {
        Vec::from_iter(
            edits::stacks(set, snapshot)
                .into_iter()
                .filter(|(_, has)| *has),
        )
    };
    has_rollout && weighted(before) == weighted(after)
}
