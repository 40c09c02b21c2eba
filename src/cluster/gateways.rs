//! What a Gateway's class says that it supports.

use super::{Api, Resource};
use crate::model::{Kind, ObjectKey, items, known_kind, text};
use crate::plan::base::Features;

const CLASS: Kind = known_kind!("gateway.networking.k8s.io", "GatewayClass");

/// None where the API server did not answer, so that a hiccup does not take a mirror away.
pub async fn features(api: &Api, gateway: &ObjectKey) -> Option<Features> {
    let read = async |key: &ObjectKey, plural: &str| {
        let resource = Resource::namespaced(key.kind.clone(), "v1", plural).whole();
        match api.get(&resource, key).await {
            Ok(found) => Some(found.ok_or_else(|| format!("there is no {key}"))),
            Err(failure) if failure.is_passing() => None,
            Err(failure) => Some(Err(format!("cannot read {key}: {}", failure.explain()))),
        }
    };
    let class = match read(gateway, "gateways").await? {
        Ok(gateway) => ObjectKey::new(CLASS, "", text(&gateway["spec"]["gatewayClassName"])),
        Err(why) => return Some(Err(why)),
    };
    Some(read(&class, "gatewayclasses").await?.map(|class| {
        let listed = items(&class["status"]["supportedFeatures"]).iter();
        // Older versions of the API list plain names.
        listed
            .map(|feature| text(feature.get("name").unwrap_or(feature)).into())
            .collect()
    }))
}
