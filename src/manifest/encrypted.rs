//! Makes one document of the two readings of an encrypted object.

use std::sync::Arc;

use serde_json::json;

use super::{Content, Document};
use crate::model::{Fault, Kind, Packed};
use crate::sops::{self, Secrecy, View};

/// `document` is as committed, and becomes what the command at hand may use.
pub fn settle(document: &mut Document, view: &View, opened: Option<Arc<Document>>) {
    let committed = match &document.content {
        Content::Config(data) => Some(data.clone()),
        _ => None,
    };
    let is_valid = !matches!(document.content, Content::Invalid(_));
    match (&view.secrecy, opened) {
        (Secrecy::Locked(fault), _) => spoil(document, fault.clone()),
        (Secrecy::Opened(_), Some(opened)) if is_valid => *document = Arc::unwrap_or_clone(opened),
        (Secrecy::Opened(_), None) => {
            let message = "once decrypted, this is no longer a whole object";
            spoil(
                document,
                document.fault("", message, sops::ENCRYPT_ONLY_DATA),
            );
        }
        _ => {}
    }
    document.committed = committed;
    if view.has_secrets {
        mark(document);
    }
}

pub fn mark(document: &mut Document) {
    document.is_encrypted = true;
    document.doubts.clear();
    if document.kind == Kind::STACK_SET {
        let fault = document.fault(
            "/kind",
            "a StackSet cannot have encrypted values: they would show in its Stacks and Deployments",
            "move them to a Secret, and leave the StackSet unencrypted",
        );
        spoil(document, fault);
    }
}

/// The body goes too, so that no stand-in can be applied by mistake.
pub fn spoil(document: &mut Document, fault: Fault) {
    let body = document.body.unpack();
    document.body = Packed::new(&json!({
        "apiVersion": body["apiVersion"],
        "kind": body["kind"],
        "metadata": {"name": document.name, "namespace": document.namespace},
    }));
    document.places = Default::default();
    document.content = Content::Invalid(vec![fault]);
    document.doubts.clear();
}
