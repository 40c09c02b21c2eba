//! The calls for live config. Values are digested here, and none reaches the engine.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use serde_json::json;

use super::generate::values::random_bytes;
use crate::cluster::watch::{self, Select, changes};
use crate::cluster::writer::Writer;
use crate::cluster::{Api, Resource};
use crate::engine::Config;
use crate::engine::live::{Call, Change, Key, News, Scope, Seen, Versions};
use crate::manifest::annotations::reloader::Marks;
use crate::model::{Kind, marks, text};
use crate::plan::base::config::Digests;

const KEY_BYTES: usize = 32;

pub async fn perform(
    call: Call,
    writer: Writer,
    config: Config,
    tell: impl Fn(News),
) -> Option<()> {
    match call {
        Call::LoadKey(known) => tell(News::Key(load_key(&writer, &config, known).await)),
        Call::Read(key, secret) => {
            let reading = match writer
                .api
                .get(&Resource::known(&key.kind)?.whole(), &key)
                .await
            {
                Ok(Some(object)) => {
                    let marks = Marks::of(&|name| object["metadata"]["annotations"][name].as_str());
                    Ok((secret.read(&key, &object), Some(marks)))
                }
                Ok(None) => Ok((Digests::Absent, None)),
                Err(failure) => Err(failure.explain()),
            };
            tell(News::Read(key, reading));
        }
        Call::Watch(scope) => watch_versions(&writer.api, scope, tell).await?,
        Call::Stop => {}
    }
    Some(())
}

async fn load_key(
    Writer {
        api, leadership, ..
    }: &Writer,
    config: &Config,
    known: Option<Key>,
) -> Result<Key, String> {
    let (place, resource) = (
        &config.key_secret,
        Resource::namespaced(Kind::SECRET, "v1", "secrets").whole(),
    );
    let found = api.get(&resource, place).await;
    if let Some(secret) = found.map_err(|it| format!("cannot read {place}: {}", it.explain()))? {
        return match BASE64_STANDARD.decode(text(&secret["data"]["key"])) {
            Ok(bytes) if bytes.len() >= KEY_BYTES => Ok(Key(bytes.into())),
            _ => Err(format!(
                "{place} has no `key` of {KEY_BYTES} bytes; delete it, and the agent makes another"
            )),
        };
    }
    let key = known.map_or_else(|| random_bytes(KEY_BYTES).map(|it| Key(it.into())), Ok)?;
    let secret = json!({
        "metadata": {"name": place.name, "labels": {marks::AGENT: config.settings.id}},
        "immutable": true,
        "data": {"key": BASE64_STANDARD.encode(&key.0)},
    });
    if !leadership.is_held() {
        return Err(format!("cannot create {place} without the Lease"));
    }
    let created = api.create(&resource, &place.namespace, &secret).await;
    (created.map(|_| key))
        .map_err(|it| format!("cannot create {place}: {}", it.explain_discreetly()))
}

/// A list is told in one piece, so that half of one never passes for a deletion.
async fn watch_versions(api: &Api, scope: Scope, tell: impl Fn(News)) -> Option<()> {
    let mut stream = changes(api, &Resource::known(&scope.0)?, &scope.1, &Select::All);
    let mut list: Option<Versions> = None;
    loop {
        let change = match (stream.next().await?, &mut list) {
            (watch::Change::Listing, _) => {
                list = Some(Versions::default());
                continue;
            }
            (watch::Change::Put(object), Some(list)) => {
                list.put(&object.key, Seen::of(&object));
                continue;
            }
            (watch::Change::Listed, _) => Change::Listed(list.take().unwrap_or_default()),
            (watch::Change::Put(object), None) => Change::Put(Seen::of(&object), object.key),
            (watch::Change::Gone(object), _) => Change::Gone(object.key),
            (watch::Change::Failed(failure), _) if failure.code == 410 => continue,
            (watch::Change::Failed(failure), _) => Change::Failed(failure.explain()),
        };
        tell(News::Watched(scope.clone(), change));
    }
}
