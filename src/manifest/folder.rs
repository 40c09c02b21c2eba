//! What the `.stackpull.yaml` files above a manifest say about it.

use std::sync::Arc;

use super::{Document, Manifest};
use crate::model::{Fault, marks};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Folder {
    /// The folder of the nearest such file.
    pub home: Option<Arc<str>>,
    pub namespace: Option<String>,
    pub adopts: bool,
    /// Each folder from the repository's root, with the fault that it is if it closes a cycle.
    pub after: Vec<(String, Fault)>,
    /// Why one of the files cannot be read.
    pub faults: Vec<Fault>,
}

/// Whether the path is the folder, or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

impl Manifest {
    /// The bodies stay as they are written, so no digest depends on where a setting stands.
    pub fn placed_in(mut self, folder: &Arc<Folder>) -> Self {
        let place = |document: &mut Document| {
            document.namespace = document.namespace.take().or(folder.namespace.clone());
            if folder.adopts {
                let annotation = document.annotations.entry(marks::ADOPT.into());
                annotation.or_insert("true".into());
            }
        };
        if folder.namespace.is_some() || folder.adopts {
            (self.documents.iter_mut()).for_each(|it| place(Arc::make_mut(it)));
        }
        // Without its namespace, an object would be taken for another one.
        if !folder.faults.is_empty() {
            (self.documents, self.faults) = (Vec::new(), folder.faults.clone());
        }
        self.folder = folder.clone();
        self
    }
}
