//! Restarts pods when the ConfigMaps and Secrets that they use live have changed.
//!
//! A workload carries a record of what its pods started with, and its pod template a stamp. The
//! two are apart so that the record can change, as when the agent has a new key, without a restart.

mod decide;
mod record;
mod uses;

use std::sync::Arc;
use std::time::Duration;

use crate::manifest::Document;
use crate::manifest::annotations::wave;
use crate::model::{Digest, ObjectKey};
use crate::plan::base::{DesiredObject, Facts, Notice, PlanBuilder, Wait};
use decide::Verdict;
pub use decide::{Pods, decide};
pub use record::Record;
pub use uses::{Reason, Use, Uses, listing};

/// Changes that are closer together than this cause one restart.
pub const QUIET: Duration = Duration::from_secs(5);
/// How long new pods wait for an object that is being written or read.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn names(facts: &Facts, listing: &ObjectKey) -> Vec<Arc<str>> {
    let source = facts.sources.and_then(|all| all.get(listing));
    source.and_then(|it| it.names.clone()).unwrap_or_default()
}

/// Stamps a Deployment, StatefulSet or DaemonSet of Git's that asks for it, and lets any other
/// object pass. None while its pods should not start yet.
pub fn of_workload(
    key: &ObjectKey,
    document: &Document,
    facts: &Facts,
    mut wanted: DesiredObject,
    waits: &mut Vec<Wait>,
    plan: &mut PlanBuilder,
) -> Option<DesiredObject> {
    let observed = plan.observed;
    if !wave::WORKLOADS.contains(&key.kind) {
        return Some(wanted);
    }
    let template = &wanted.object["spec"]["template"];
    let annotation = |name: &str| document.annotation(name);
    let names = |key: &ObjectKey| names(facts, key);
    let uses = Uses::of(&key.namespace, template, &annotation, None, &names);
    let template = Some(Digest::of_json(template).short().to_owned());
    let earlier = match (observed.objects.get(key), observed.foreign.get(key)) {
        (Some(live), _) => match Record::read(live) {
            // Its pods ran before it opted in, or before the agent knew its annotation.
            record if !record.is_kept && !Record::is_stamped(live) => Some(record),
            // Another template replaces the pods anyway.
            record => Some(record).filter(|record| record.template == template),
        },
        // Taking a workload over should not restart it. One `kubectl apply` often made both it
        // and its Secret within a second.
        (None, Some(other)) => {
            let record = Record::read(other);
            Some(Record {
                template: template.clone(),
                since: crate::model::after(record.since, Duration::from_secs(1)),
                ..record
            })
        }
        (None, None) => None,
    };
    let Some(sources) = facts.sources.filter(|_| uses.is_opted_in) else {
        earlier.unwrap_or_default().write(&mut wanted.object);
        return Some(wanted);
    };
    let pods = earlier.map_or(Pods::Starting(PATIENCE), |record| Pods::Running {
        record,
        is_urgent_to_keep: false,
    });
    let mut verdict = decide(&uses, sources, pods, plan.now);
    if let Some(record) = &mut verdict.record {
        (record.template, record.is_kept) = (template, true);
    }
    let name = key.to_string();
    *waits = verdict.waits(&name);
    verdict.wake.map(|time| plan.has_come(time));
    plan.asks.extend(uses.asks());
    verdict.grant(&name, wanted)
}

impl Verdict {
    pub fn waits(&self, workload: &str) -> Vec<Wait> {
        let (workload, missing, changed) =
            (workload.into(), self.missing.clone(), self.changed.clone());
        if !missing.is_empty() {
            vec![Wait::ConfigMissing { workload, missing }]
        } else if self.record.is_none() {
            vec![Wait::ConfigPending { workload }]
        } else if !changed.is_empty() && !self.restarts {
            vec![Wait::RestartPending { workload, changed }]
        } else {
            Vec::new()
        }
    }

    pub fn grant(self, workload: &str, mut wanted: DesiredObject) -> Option<DesiredObject> {
        self.record?.write(&mut wanted.object);
        if self.restarts {
            let causes = self.changed.join(" and ");
            let message = format!("restarting {workload}: {causes} changed");
            wanted.notice = Some(Notice::new("Restarted", message));
        }
        Some(wanted)
    }
}

#[cfg(test)]
mod tests;
