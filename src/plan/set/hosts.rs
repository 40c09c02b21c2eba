//! Keeps a set's routes as they are, while a host or path that Git takes from it has no other route.

use std::sync::Arc;

use serde_json::Value;

use super::{Input, objects};
use crate::manifest::stackset::{ROUTE_FIELDS, StackSetSpec};
use crate::model::json;
use crate::plan::base::{Live, Wait};
use crate::release::router::claims;
use crate::release::{Desired, Routing};

pub struct Moving {
    /// Those of `ROUTE_FIELDS`, as the StackSet in the cluster has them. They stay there, which is the only
    /// record that is needed.
    pub routes: Value,
    /// Git's, with those routes.
    pub spec: Arc<StackSetSpec>,
    pub routing: Routing,
    pub wait: Wait,
}

pub fn moving(input: Input, desired: &Desired, live: &Live) -> Option<Moving> {
    let mut spec = objects::mirrored_spec(desired);
    json::drop_nulls(&mut spec);
    if ROUTE_FIELDS
        .iter()
        .all(|field| spec[field] == live.spec()[field])
    {
        return None;
    }
    let earlier = objects::sealed_spec(live)?;
    let mut given_up = claims::of_spec(input.set, earlier, input.settings);
    given_up.retain(|old| !desired.claims.iter().any(|new| new.has_address_of(old)));
    let wait = (input.facts.heir)(&given_up)?;
    let routes = Value::from_iter(ROUTE_FIELDS.map(|field| (field, earlier[field].clone())));
    ROUTE_FIELDS
        .iter()
        .for_each(|field| json::set(&mut spec, &[field], earlier[field].clone()));
    json::drop_nulls(&mut spec);
    let spec: StackSetSpec = serde_json::from_value(spec).ok()?;
    Some(Moving {
        routes,
        routing: Routing::of(&spec, input.settings).ok()?,
        spec: spec.into(),
        wait,
    })
}
