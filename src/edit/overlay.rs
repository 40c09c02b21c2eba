//! Edits of a set that kustomize builds. They are a patch in its outermost kustomization, so that one
//! cluster changes and no other.

use std::path::Path;

use serde_json::json;

use super::Editor;
use crate::manifest::Document;
use crate::model::{Fault, json};
use crate::yaml::to_yaml;

pub fn file_name(set: &str, namespace: Option<&str>) -> String {
    let namespace = namespace.map(|it| format!("{it}.")).unwrap_or_default();
    format!("stackpull.{namespace}{set}.yaml")
}

/// The patch as it is in `bytes`, or else a new one, with these `lists` of the set's `spec`.
pub fn patch(
    file: &str,
    bytes: Option<&[u8]>,
    set: &Document,
    lists: &[&str],
) -> Result<Editor, Fault> {
    let head =
        json!({"apiVersion": "zalando.org/v1", "kind": "StackSet", "metadata": {"name": set.name}});
    let new = format!(
        "# What `stackpull` has changed for this cluster alone. It is applied last.\n{}",
        to_yaml(&head)
    );
    let mut editor = Editor::of_file(file, bytes.unwrap_or(new.as_bytes()))?;
    let built = set.body.unpack();
    for list in lists {
        let present = &built["spec"][list];
        if editor.get(&format!("/spec/{list}")).is_null() && !json::items(present).is_empty() {
            editor.set("", "spec", &json!({*list: present}))?;
        }
    }
    Ok(editor)
}

/// The kustomization with the patch; none if it has it already.
///
/// It is a transformer, and no entry of `patches`: those come before `images`, which would give a pinned
/// stack the newest image, and they know the set by a name that it may share with others.
pub fn with_patch(
    file: &str,
    bytes: &[u8],
    patch: &str,
    set: &Document,
) -> Result<Option<Vec<u8>>, Fault> {
    let mut editor = Editor::of_file(file, bytes)?;
    let name = Path::new(patch)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    if editor.get("/transformers").to_string().contains(&*name) {
        return Ok(None);
    }
    let mut transformer = json!({
        "apiVersion": "builtin",
        "kind": "PatchTransformer",
        "metadata": {"name": name.trim_end_matches(".yaml")},
        "path": name,
        "target": {"kind": "StackSet", "name": set.name, "namespace": set.written_namespace()},
    });
    json::drop_nulls(&mut transformer);
    editor.append("", "transformers", &to_yaml(&transformer).into())?;
    Ok(Some(editor.bytes()))
}
