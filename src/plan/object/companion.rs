//! What becomes of a plain object that follows a set.

use serde_json::{Value, json};

use super::Input;
use crate::model::{ObjectKey, SetId, items, json, marks};
use crate::plan::base::{
    Dependents, Live, Look, Notice, Plan, PlanBuilder, Pointing, Report, WriteState,
};
use crate::plan::rules::removal::Cause;
use crate::release::companions::{self, Role, ServiceClass, ports};

/// No stack has this version, so a new Service reaches no pod until its set points it at one.
const NO_STACK: &str = "none";

/// Changes the object as its role asks.
pub fn follow(key: &ObjectKey, role: &Role, object: &mut Value) {
    match role {
        Role::Service(set) => {
            let class = match *key == companions::main_service(set) {
                true => ServiceClass::Main,
                false => ServiceClass::Other,
            };
            json::label(object, marks::SERVICE, class.label());
            json::label(object, marks::FOLLOWS, &*set.name);
            json::remove(object, &["spec", "selector"]);
        }
        Role::Scraped(_) => json::label(object, marks::SERVICE, ServiceClass::Metrics.label()),
        Role::Monitor(sets, classes) => {
            if let Some(set) = sets.iter().find(|set| set.namespace == key.namespace) {
                json::label(object, marks::FOLLOWS, &*set.name);
            }
            let classes = Vec::from_iter(classes.iter().map(|it| it.label()));
            let own = json!({"key": marks::SERVICE, "operator": "NotIn", "values": classes});
            let written = items(&object["spec"]["selector"]["matchExpressions"])
                .iter()
                .cloned();
            let all = Value::from_iter(written.chain([own]));
            json::set(object, &["spec", "selector", "matchExpressions"], all);
        }
        Role::Template(_) | Role::Policy(_) => {}
    }
}

/// What to repeat in a write of a Service that follows: the set alone moves it, in one write.
pub fn pointing(set: &SetId, object: &Value, live: Option<&Live>) -> Pointing {
    let spec = live.map_or(&Value::Null, Live::spec);
    let written = items(&object["spec"]["ports"]);
    let targets = written.iter().enumerate().filter_map(|(index, port)| {
        let present = ports::counterpart(port, written, items(&spec["ports"]))?;
        Some((index, ports::target(present).clone()))
    });
    Pointing {
        selector: match &spec["selector"] {
            Value::Null => json!({marks::SET: set.name, marks::STACK_VERSION: NO_STACK}),
            present => present.clone(),
        },
        targets: targets.collect(),
    }
}

/// For a budget or an autoscaler of which the stacks get copies. As it was written, it may be there from
/// before the set. It serves until the first copy does: no pod may be under two, nor for long under none.
pub fn template(input: &Input, mut plan: PlanBuilder) -> Plan {
    let (key, observed) = (input.key, plan.observed);
    let adopts = input.adopt || input.document.annotation(marks::ADOPT) == Some("true");
    let mut live = observed.objects.get(key);
    if input.is_copied
        && input.role.is_some()
        && adopts
        && live.is_none()
        && plan.look([Look::One(key.clone())]).is_some()
    {
        live = observed
            .foreign
            .get(key)
            .filter(|it| it.label(marks::AGENT).is_none() || it.is_released());
    }
    let notice = Notice::new(
        "Replaced",
        format!("deleted {key}: each stack has a copy of its own"),
    );
    let progress = live.filter(|_| input.is_copied).map(|live| {
        plan.delete(
            key,
            live,
            Cause::InTheWay,
            Dependents::Background,
            Some(notice),
        )
    });
    let mut plan = match progress.is_none_or(|it| it == WriteState::Done) && plan.waits.is_empty() {
        true => plan.finish(Report::ready()),
        false => plan.finish_waiting(),
    };
    plan.status.follows_copies = !input.is_copied || input.role.is_none();
    plan
}
