//! Whether Git asks an object with `after` for something new. Only that waits: a repair, a restart
//! for config and a way back do not.

use serde_json::Value;

use super::Input;
use crate::model::{Digest, Kind, json, marks};
use crate::plan::base::Live;

const MOST_REMEMBERED: usize = 10;

/// The object as it is applied, and whether it has `after` and is something new.
pub fn of(input: &Input, live: Option<&Live>) -> (Value, bool) {
    let mut object = super::object(input.key, input.document, input.role, input.agent);
    super::hooks::mark(input, &mut object);
    let is_new = match input.permit {
        None => false,
        // A Job cannot change, and its record of having run must not depend on an object that its TTL removes.
        Some(_) if runs_once(input) => !live.is_some_and(|it| is_applied(&object, it)),
        Some(_) => note(&mut object, live),
    };
    (object, is_new)
}

/// For an object whose change waits: the content that it has, or that it had when it last served.
pub fn in_force<'a>(input: &Input<'a>, live: Option<&Live>) -> Option<Input<'a>> {
    let mut all = (input.replaced.iter().filter(|_| !runs_once(input))).copied();
    let document = match live {
        Some(live) => all.flatten().find(|document| {
            let mut object = super::object(input.key, document, input.role, input.agent);
            !note(&mut object, Some(live))
        }),
        None => all.next_back()?,
    }?;
    Some(Input {
        document,
        permit: (input.is_staged || document.annotation(marks::AFTER).is_some()).then_some(Ok(())),
        ..input.clone()
    })
}

pub fn runs_once(input: &Input) -> bool {
    input.key.kind == Kind::JOB || input.document.hook_that_runs().is_some()
}

fn is_applied(object: &Value, live: &Live) -> bool {
    live.annotation(marks::APPLIED) == Some(Digest::of_json(object).as_str())
}

/// Notes the content in the object, and returns whether the live one has never had it.
fn note(object: &mut Value, live: Option<&Live>) -> bool {
    let digest = Digest::of_json(object);
    let earlier = live.and_then(|live| live.annotation(marks::REVISIONS));
    let mut all = Vec::from_iter(earlier.into_iter().flat_map(|all| all.split(',')));
    let is_new = !all.contains(&digest.short())
        // It was applied before it had this record.
        && !live.is_some_and(|live| is_applied(object, live));
    all.retain(|one| *one != digest.short());
    all.push(digest.short());
    all.drain(..all.len().saturating_sub(MOST_REMEMBERED));
    json::annotate(object, marks::REVISIONS, all.join(","));
    is_new
}
