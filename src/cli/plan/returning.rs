//! Tells a Secret's value that comes back from a new one: a revert can restore a revoked password.

use std::sync::Arc;

use super::diff::{Change, Hidden, How};
use super::report::Report;
use crate::cli::workspace::{Refusal, Workspace};
use crate::manifest::{Content, Document};
use crate::model::{CommitId, Kind, ObjectKey};

pub fn mark(
    report: &mut Report,
    workspace: &mut Workspace,
    base: &CommitId,
) -> Result<(), Refusal> {
    for object in report
        .objects
        .iter_mut()
        .filter(|object| object.kind == "Secret")
    {
        let namespace = object.namespace.as_deref().unwrap_or_default();
        let key = ObjectKey::new(Kind::SECRET, namespace, &object.name);
        let is_set = |change: &&mut Change| {
            matches!(change.hidden, Some(Hidden::Secret)) && change.change != How::Removed
        };
        let mut open = Vec::from_iter(object.changes.iter_mut().filter(is_set));
        let Some(secret) = workspace
            .snapshot
            .objects
            .get(&key)
            .filter(|_| !open.is_empty())
        else {
            continue;
        };
        let keys = Vec::from_iter(open.iter().map(|change| change.field.as_str().into()));
        workspace
            .checkout
            .versions(base, &key, &keys, |commit, earlier| {
                open.retain_mut(|change| {
                    let is_same = value(earlier, &change.field)
                        .is_some_and(|old| Some(old) == value(secret, &change.field));
                    change.back_from = is_same.then(|| commit.clone());
                    !is_same
                });
                open.is_empty()
            })?;
    }
    Ok(())
}

/// None too for a generated key, which Git has no value for.
fn value<'a>(secret: &'a Document, key: &str) -> Option<&'a Arc<[u8]>> {
    match &secret.content {
        Content::Config(data) => data.0.get(key).filter(|value| !value.is_empty()),
        _ => None,
    }
}
