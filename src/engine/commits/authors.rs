//! Which commit changed a set. One fetch can bring several, and then the tip is neither the one to
//! revert, nor does one commit's urgency extend to the sets of another.

use std::collections::BTreeMap;

use crate::manifest::{Content, Snapshot};
use crate::model::SetId;
use crate::plan::base::Author;
use crate::release::catalog::content;

/// Each costs a snapshot. What changed further back is put down to the tip.
pub const MOST_COMMITS: usize = 20;

/// `commits` are those of one fetch, the tip first. `parent_of` gives the snapshot before the
/// commit at that place, and none where history ends.
pub fn find(
    tip: &Snapshot,
    commits: &[Author],
    mut parent_of: impl FnMut(usize) -> Option<Snapshot>,
) -> BTreeMap<SetId, Author> {
    let mut authors = BTreeMap::new();
    let is_any_urgent = commits.iter().any(|commit| commit.is_urgent);
    // Only a rollout, or urgency, needs the author, and one commit alone is the author anyway.
    let matters = |set: &SetId| match tip.objects.get(&set.key()).map(|set| &set.content) {
        Some(Content::StackSet(spec)) if spec.rollout.is_some() && commits.len() > 1 => true,
        _ => is_any_urgent,
    };
    let sets = tip.sets().filter(matters);
    let mut open = Vec::from_iter(sets.map(|set| (content(&set, tip), set)));
    for (place, commit) in commits.iter().enumerate() {
        let Some(parent) = (!open.is_empty()).then(|| parent_of(place)).flatten() else {
            break;
        };
        let changed = open.extract_if(.., |(at_tip, set)| *at_tip != content(set, &parent));
        authors.extend(changed.map(|(_, set)| (set, commit.clone())));
    }
    authors
}
