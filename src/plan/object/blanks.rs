//! Fields to which Git gives no real value, and which an apply therefore leaves out.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::manifest::generated::STAND_IN;
use crate::model::{Kind, items, members, text};
use crate::plan::base::{Live, drift};
use crate::yaml::escape;

/// With one of these, a certificate in Git is only there to pass validation.
const INJECTION: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

struct Search {
    is_built_in: bool,
    asks_for_injection: bool,
    found: Vec<String>,
}

/// As JSON pointers.
pub fn find(kind: &Kind, object: &Value, live: Option<&Live>) -> Vec<String> {
    // An empty setting is a value, and an edit of it is drift.
    if *kind == Kind::CONFIG_MAP {
        return Vec::new();
    }
    let annotations = &object["metadata"]["annotations"];
    let mut search = Search {
        is_built_in: kind.is_built_in(),
        asks_for_injection: INJECTION.iter().any(|name| !annotations[name].is_null()),
        found: Vec::new(),
    };
    let entries = live.map_or(&[][..], |live| drift::entries(&live.value));
    let others =
        (entries.iter()).filter(|entry| !drift::is_ours(entry) && !drift::is_by_hand(entry));
    let others: Vec<&Value> = others.map(|entry| &entry["fieldsV1"]).collect();
    search.walk(object, &others, &mut String::new());
    // Whoever applied it before has filled nothing in, and without `securityContext: {}` the pods would restart.
    let is_as_in_git = |pointer: &String| {
        let blank = object.pointer(pointer).filter(|it| it.is_object());
        blank.is_some() && live.is_some_and(|it| it.value.pointer(pointer) == blank)
    };
    search.found.retain(|it| !is_as_in_git(it));
    search.found
}

impl Search {
    /// `others` are what each other manager owns of `value`.
    fn walk(&mut self, value: &Value, others: &[&Value], pointer: &mut String) {
        let length = pointer.len();
        for (index, item) in items(value).iter().enumerate() {
            let ids = others.iter().flat_map(|fields| members(fields));
            let owned = ids.filter(|(id, _)| drift::identifies(id, item));
            pointer.push_str(&format!("/{index}"));
            self.walk(
                item,
                &Vec::from_iter(owned.map(|(_, fields)| fields)),
                pointer,
            );
            pointer.truncate(length);
        }
        // Labels, a variable's `value` and a CRD's schema are the user's own words, also when empty.
        let is_verbatim = |name: &str| matches!(name, "metadata" | "value" | "openAPIV3Schema");
        for (name, member) in members(value).filter(|(name, _)| !is_verbatim(name)) {
            let owned = others
                .iter()
                .filter_map(|fields| fields.get(format!("f:{name}")));
            let owned: Vec<&Value> = owned.collect();
            pointer.extend(["/", &escape(name)]);
            match self.is_left_out(name, member, !owned.is_empty()) {
                true => self.found.push(pointer.clone()),
                false => self.walk(member, &owned, pointer),
            }
            pointer.truncate(length);
        }
    }

    fn is_left_out(&self, name: &str, value: &Value, is_filled_in: bool) -> bool {
        match value {
            // Applying the null would undo what admission filled in, such as a claim's class. In a
            // custom resource it may mean something: in a chart's values, it removes a default.
            Value::Null => self.is_built_in || is_filled_in,
            // The server refuses to serve a CRD whose bundle is a placeholder, such as `Cg==`.
            Value::String(text) if text.starts_with(STAND_IN) => false,
            Value::String(_) if name == "caBundle" && self.is_built_in => {
                !has_certificate(value) || (self.asks_for_injection && is_filled_in)
            }
            Value::String(text) => text.is_empty() && is_filled_in,
            Value::Array(list) => list.is_empty() && is_filled_in,
            Value::Object(map) => map.is_empty() && is_filled_in,
            _ => false,
        }
    }
}

fn has_certificate(bundle: &Value) -> bool {
    let pem = BASE64_STANDARD.decode(text(bundle).replace(['\r', '\n'], ""));
    pem.is_ok_and(|pem| String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----"))
}
