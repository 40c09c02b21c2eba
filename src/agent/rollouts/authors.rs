//! Which commit changed a set. One fetch can bring several, and then the tip is neither the one to
//! revert, nor does one commit's urgency extend to the sets of another.

use std::collections::BTreeMap;

use crate::manifest::{Content, Snapshot};
use crate::model::json::Packed;
use crate::model::marks;
use crate::model::names::{CommitId, SetId};
use crate::release;
use crate::source::{self, Reader};

/// Each costs a snapshot. What changed further back is put down to the tip.
const MOST_COMMITS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Author {
    pub commit: CommitId,
    pub is_urgent: bool,
}

/// For the sets that changed after `since`, as far as it matters. The tip always counts, so that a
/// restart does not lose its urgency.
pub fn find(
    reader: &mut Reader,
    tip: &CommitId,
    since: Option<&CommitId>,
) -> Result<BTreeMap<SetId, Author>, source::Error> {
    let line = reader.first_parents(tip, MOST_COMMITS + 1)?;
    let end = line
        .iter()
        .position(|commit| Some(commit) == since)
        .unwrap_or(since.map_or(0, |_| MOST_COMMITS))
        .max(1);
    let mut urgent = Vec::new();
    for commit in line.iter().take(end) {
        urgent.push(
            reader
                .trailers(commit, None)?
                .iter()
                .any(|trailer| trailer.says_yes(marks::URGENT_TRAILER)),
        );
    }
    let mut authors = BTreeMap::new();
    if urgent == [false] {
        return Ok(authors);
    }
    let newest = reader.snapshot(tip)?;
    let rolls_out = |set: &SetId| matches!(newest.objects.get(&set.key()).map(|set| &set.content), Some(Content::StackSet(spec)) if spec.rollout.is_some());
    let sets = newest
        .sets()
        .filter(|set| urgent.contains(&true) || rolls_out(set));
    let mut open: Vec<_> = sets.map(|set| (content(&set, &newest), set)).collect();
    for (pair, is_urgent) in line.windows(2).zip(urgent) {
        if open.is_empty() {
            break;
        }
        // A commit that cannot be read has no sets.
        let parent = reader.snapshot(&pair[1]).unwrap_or_default();
        for (_, set) in open.extract_if(.., |(at_tip, set)| *at_tip != content(set, &parent)) {
            authors.insert(
                set,
                Author {
                    commit: pair[0].clone(),
                    is_urgent,
                },
            );
        }
    }
    Ok(authors)
}

/// The StackSet and its config, whatever files they are in.
pub fn content(set: &SetId, snapshot: &Snapshot) -> Vec<Option<Packed>> {
    let inputs = snapshot
        .objects
        .get(&set.key())
        .map(|document| release::inputs(set, document));
    let keys = inputs.into_iter().flatten().chain([set.key()]);
    keys.map(|key| {
        snapshot
            .objects
            .get(&key)
            .map(|document| document.body.clone())
    })
    .collect()
}
