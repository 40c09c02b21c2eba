//! Fills in the values that no plan holds, on an object's way to the writer.

mod rsa;
#[cfg(test)]
mod tests;
pub mod values;

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::sync::Semaphore;

use crate::cluster::writer::{RightOfWay, Writer};
use crate::engine::{CallFailure, CallResults, Calls, FailedCall, Stop};
use crate::model::{ObjectKey, text};
use crate::plan::base::{Action, Notice, ValuesToGenerate, Verb, Write};

/// Under a CPU limit, many searches for primes at once would starve the renewal of the Lease.
static SLOW_WORK: Semaphore = Semaphore::const_new(1);

pub async fn perform(writer: Writer, mut calls: Calls, right_of_way: RightOfWay) -> CallResults {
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
    writer.perform(calls, right_of_way).await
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
    let read = async |key: &ObjectKey, version: &str| {
        let resource = writer.resources.get(&key.kind).ok_or(Stop::Outdated)?;
        match writer
            .api
            .get(&resource.in_version(version).whole(), key)
            .await
        {
            Ok(live) => Ok(live.unwrap_or_default()),
            Err(failure) if failure.is_passing() => {
                let why = format!("cannot read {key}: {}", failure.explain());
                Err(stop(why, CallFailure::Unreachable))
            }
            Err(failure) => Err(refused(failure.explain())),
        }
    };
    let (live, object) = match &mut write.action {
        Action::Create(object) => (Value::Null, object),
        Action::Apply(object) => (read(key, text(&object["apiVersion"])).await?, object),
        _ => return Ok(()),
    };
    let mut secrets = BTreeMap::new();
    for source in order.from_cluster.sources() {
        secrets.insert(source, read(source, "v1").await?);
    }
    order.from_cluster.fill(object, &live, &secrets);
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
