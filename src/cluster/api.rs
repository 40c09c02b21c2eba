//! Single calls to the API server, each with a deadline.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Failure, Resource};
use crate::model::{ObjectKey, items, json, marks};

const READ_DEADLINE: Duration = Duration::from_secs(15);
/// An admission webhook may take 30 s, and its name is in the server's answer.
const WRITE_DEADLINE: Duration = Duration::from_secs(35);
/// A parsed pod takes about 100 kB.
const PAGE_SIZE: u32 = 50;
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

type Answer = Result<Value, Failure>;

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
    DryApply(&'a Value),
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

    /// As `list`, a page at a time, for as long as `take` wants more.
    pub async fn list_in_pages(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
        mut take: impl FnMut(Value) -> bool,
    ) -> Result<(), Failure> {
        let mut token = String::new();
        loop {
            let (path, labels) = (resource.collection(namespace), escape(labels));
            let path = format!(
                "{path}?labelSelector={labels}&limit={PAGE_SIZE}&continue={}",
                escape(&token)
            );
            let mut page = self.read(&path).await?;
            token = json::text(&page["metadata"]["continue"]).into();
            let mut found = page
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            if !found.all(|item| take(item.take())) || token.is_empty() {
                return Ok(());
            }
        }
    }

    pub async fn read(&self, path: &str) -> Answer {
        self.call(Request::get(path), Vec::new(), READ_DEADLINE)
            .await
    }

    /// All groups below `/api` or `/apis`, with their versions and kinds.
    pub async fn discover(&self, root: &str) -> Answer {
        let whole = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        self.call(
            Request::get(root).header(ACCEPT, whole),
            Vec::new(),
            READ_DEADLINE,
        )
        .await
    }

    pub async fn create(&self, resource: &Resource, namespace: &str, object: &Value) -> Answer {
        let path = resource.collection(namespace);
        self.write(resource, &path, Body::Post(object)).await
    }

    pub async fn patch(&self, resource: &Resource, key: &ObjectKey, patch: &Value) -> Answer {
        let path = resource.path(key);
        self.write(resource, &path, Body::MergePatch(patch)).await
    }

    /// For an object of the agent's own: a patch if it still has `version`, and with none a creation.
    pub async fn save(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        agent: &str,
        version: Option<&str>,
        mut object: Value,
    ) -> Answer {
        if version.is_some() {
            object["metadata"] = json!({"resourceVersion": version});
            return self.patch(resource, key, &object).await;
        }
        object["metadata"] = json!({"name": key.name, "labels": {marks::AGENT: agent}});
        json::drop_nulls(&mut object);
        self.create(resource, &key.namespace, &object).await
    }

    pub async fn write(&self, resource: &Resource, path: &str, body: Body<'_>) -> Answer {
        let (method, content_type, options, value) = match body {
            Body::Post(value) => (Method::POST, "application/json", "", value),
            Body::DryRun(value) => (Method::POST, "application/json", "&dryRun=All", value),
            Body::Apply(value) => (
                Method::PATCH,
                "application/apply-patch+yaml",
                "&force=true&fieldValidation=Strict",
                value,
            ),
            Body::DryApply(value) => (
                Method::PATCH,
                "application/apply-patch+yaml",
                "&force=true&dryRun=All",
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
    ) -> Answer {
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
    match text {
        "." | ".." => text.replace('.', "%2E"),
        _ => utf8_percent_encode(text, RESERVED).to_string(),
    }
}
