//! ingress-nginx's refusal of a second Ingress for a host and path.

use serde_json::Value;

use super::{Api, Body, Failure, Resource};
use crate::model::{Kind, ObjectKey, items, text};

struct Clash {
    host: String,
    path: String,
    holder: ObjectKey,
}

impl Clash {
    /// From `host "a" and path "/" is already defined in ingress shop/web`.
    fn read(message: &str) -> Option<Self> {
        let (clash, rest) = message.rsplit_once("\" is already defined in ingress ")?;
        let (host, path) = clash
            .rsplit_once("host \"")?
            .1
            .split_once("\" and path \"")?;
        let (namespace, name) = rest.split_whitespace().next()?.split_once('/')?;
        Some(Self {
            host: host.into(),
            path: path.into(),
            holder: ObjectKey::new(Kind::INGRESS, namespace, name),
        })
    }

    /// Changes that path, and leaves all else for the server to judge. False if the Ingress lacks it.
    fn avoid(&self, ingress: &mut Value) -> bool {
        // The message has `_` for no host, and `/` for no path.
        let is = |value: &Value, said: &str, blank| {
            text(value) == said || (text(value).is_empty() && said == blank)
        };
        let rules = ingress
            .pointer_mut("/spec/rules")
            .and_then(Value::as_array_mut);
        let paths = (rules.into_iter().flatten())
            .filter(|rule| is(&rule["host"], &self.host, "_"))
            .filter_map(|rule| rule.pointer_mut("/http/paths")?.as_array_mut());
        let mut is_changed = false;
        for path in paths
            .flatten()
            .filter(|it| it.is_object() && is(&it["path"], &self.path, "/"))
        {
            path["path"] = format!("{}stackpull-dry-run", self.path).into();
            is_changed = true;
        }
        is_changed
    }
}

/// The Ingresses that have this one's hosts and paths, if those are all that it is refused for. The
/// refusal names only the first, and that would give up its host for nothing if another stayed. So
/// dry runs find the rest. The error is a refusal for something else.
pub async fn holders(
    api: &Api,
    (resource, key): (&Resource, &ObjectKey),
    ingress: &Value,
    refusal: &Failure,
) -> Result<Vec<ObjectKey>, Failure> {
    let (mut holders, mut refusal) = (Vec::new(), refusal.clone());
    let paths = items(&ingress["spec"]["rules"])
        .iter()
        .flat_map(|it| items(&it["http"]["paths"]));
    let (address, mut trial) = (resource.path(key), ingress.clone());
    for _ in paths {
        let Some(clash) = Clash::read(refusal.message()).filter(|it| it.avoid(&mut trial)) else {
            break;
        };
        if !holders.contains(&clash.holder) {
            holders.push(clash.holder);
        }
        match api.write(resource, &address, Body::DryApply(&trial)).await {
            Ok(_) => return Ok(holders),
            Err(next) => refusal = next,
        }
    }
    Err(refusal)
}
