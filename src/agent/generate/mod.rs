//! Fills in the values of a generated Secret, on its way to the writer.

mod rsa;
#[cfg(test)]
mod tests;
pub mod values;

use serde_json::Value;
use tokio::sync::Semaphore;

use crate::cluster::writer::Writer;
use crate::engine::{CallFailure, CallResults, Calls, FailedCall, Stop};
use crate::plan::base::{Action, Notice, ValuesToGenerate, Verb, Write};

/// Under a CPU limit, many searches for primes at once would starve the renewal of the Lease.
static SLOW_WORK: Semaphore = Semaphore::const_new(1);

pub async fn perform(writer: Writer, mut calls: Calls) -> CallResults {
    for write in &mut calls.writes {
        if let Some(order) = write.order.take()
            && let Err(stop) = fill(&writer, write, *order).await
        {
            return CallResults {
                stop: Some(stop),
                ..CallResults::default()
            };
        }
    }
    writer.perform(calls).await
}

async fn fill(writer: &Writer, write: &mut Write, order: ValuesToGenerate) -> Result<(), Stop> {
    let key = &write.key;
    let stop = |why, cause| {
        let (key, verb) = (key.clone(), Verb::Write);
        Stop::Failed(Box::new(FailedCall {
            key,
            verb,
            why,
            cause,
        }))
    };
    let refused = |why| {
        stop(
            format!("cannot generate {key}: {why}"),
            CallFailure::Refused(None),
        )
    };
    // A creation fails if the name is taken. An apply holds only for the version that was planned
    // with, so values that are read after that are either current or never written.
    let (object, live) = match &mut write.action {
        Action::Create(object) => (object, Value::Null),
        Action::Apply(object) => {
            let resource = writer.resources.get(&key.kind).ok_or(Stop::Outdated)?;
            match writer.api.get(&resource.whole(), key).await {
                Ok(live) => (object, live.unwrap_or_default()),
                Err(failure) if failure.is_passing() => {
                    let why = format!("cannot read {key}: {}", failure.explain());
                    return Err(stop(why, CallFailure::Unreachable));
                }
                Err(failure) => return Err(refused(failure.explain())),
            }
        }
        _ => return Ok(()),
    };
    let _turn = match order.is_slow() {
        true => SLOW_WORK.acquire().await.ok(),
        false => None,
    };
    let mut planned = object.take();
    let work = move || order.fill(&mut planned, &live).map(|new| (planned, new));
    let filled = tokio::task::spawn_blocking(work).await;
    let filled = filled.map_err(|_| refused("a bug in stackpull; please report it".into()))?;
    let (filled, new) = filled.map_err(refused)?;
    *object = filled;
    if !new.is_empty() {
        let message = format!("generated {} in {key}", new.join(", "));
        write.notice = Some(Notice::new("Generated", message));
    }
    Ok(())
}
