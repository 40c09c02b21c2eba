//! Single calls to the API server, each with a deadline.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Failure, Resource};
use crate::model::json::items;
use crate::model::marks;
use crate::model::names::ObjectKey;

const READ_DEADLINE: Duration = Duration::from_secs(15);
/// An admission webhook may take 30 s, and its name is in the server's answer.
const WRITE_DEADLINE: Duration = Duration::from_secs(35);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

#[derive(Clone)]
pub struct Api {
    pub(super) client: kube::Client,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Post(&'a Value),
    /// A creation that is checked, and not stored.
    DryRun(&'a Value),
    Apply(&'a Value),
    MergePatch(&'a Value),
    JsonPatch(&'a Value),
    Delete(&'a Value),
}

impl Api {
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// None if it is not there.
    pub async fn get(
        &self,
        resource: &Resource,
        key: &ObjectKey,
    ) -> Result<Option<Value>, Failure> {
        let request = Request::get(resource.path(key)).header(ACCEPT, accept(resource));
        match self.call(request, Vec::new(), READ_DEADLINE).await {
            Err(failure) if failure.code == 404 => Ok(None),
            other => other.map(Some),
        }
    }

    /// Whole objects. An empty namespace stands for all.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Value>, Failure> {
        let path = format!(
            "{}?labelSelector={}",
            resource.collection(namespace),
            escape(labels)
        );
        Ok(items(&self.read(&path).await?["items"]).to_vec())
    }

    pub async fn read(&self, path: &str) -> Result<Value, Failure> {
        self.call(Request::get(path), Vec::new(), READ_DEADLINE)
            .await
    }

    pub async fn write(
        &self,
        resource: &Resource,
        path: &str,
        body: Body<'_>,
    ) -> Result<Value, Failure> {
        let (method, content_type, options, value) = match body {
            Body::Post(value) => (Method::POST, "application/json", "", value),
            Body::DryRun(value) => (Method::POST, "application/json", "&dryRun=All", value),
            Body::Apply(value) => (
                Method::PATCH,
                "application/apply-patch+yaml",
                "&force=true&fieldValidation=Strict",
                value,
            ),
            Body::MergePatch(value) => (Method::PATCH, "application/merge-patch+json", "", value),
            Body::JsonPatch(value) => (Method::PATCH, "application/json-patch+json", "", value),
            Body::Delete(value) => (Method::DELETE, "application/json", "", value),
        };
        let request = Request::builder()
            .method(method)
            .uri(format!(
                "{path}?fieldManager={}{options}",
                marks::FIELD_MANAGER
            ))
            .header(CONTENT_TYPE, content_type)
            .header(ACCEPT, accept(resource));
        let text = value.to_string();
        let text = if matches!(body, Body::Apply(_)) {
            safe_as_yaml(text)
        } else {
            text
        };
        self.call(request, text.into_bytes(), WRITE_DEADLINE).await
    }

    async fn call(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
        deadline: Duration,
    ) -> Result<Value, Failure> {
        let request = request
            .body(body.into())
            .map_err(|error| Failure::unanswered(&error))?;
        let exchange = async {
            let response = self.client.send(request).await?;
            let code = response.status();
            Ok::<_, kube::Error>((code, response.into_body().collect_bytes().await?))
        };
        let (code, bytes) = tokio::time::timeout(deadline, exchange)
            .await
            .map_err(|error| Failure::unanswered(&error))?
            .map_err(|error| Failure::unanswered(&error))?;
        let answer = serde_json::from_slice::<Value>(&bytes);
        match code.is_success() {
            true => answer.map_err(|error| Failure::unanswered(&error)),
            false => Err(Failure::of_status(
                code.as_u16(),
                &answer.unwrap_or_default(),
            )),
        }
    }
}

fn accept(resource: &Resource) -> &'static str {
    if resource.is_metadata_only {
        METADATA
    } else {
        "application/json"
    }
}

/// The server reads an apply as YAML, which refuses some characters that JSON allows as they
/// are, and takes others for line breaks.
fn safe_as_yaml(json: String) -> String {
    let is_special = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(is_special) {
        return json;
    }
    let spell = |c: char| {
        if is_special(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    json.chars().map(spell).collect()
}

/// Names come from Git, and a Role's may hold `?` or `#`.
pub(super) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let is_a_path_step = matches!(text, "." | "..");
    utf8_percent_encode(
        text,
        if is_a_path_step {
            NON_ALPHANUMERIC
        } else {
            RESERVED
        },
    )
    .to_string()
}
