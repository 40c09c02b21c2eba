//! From what kustomize prints to documents and faults.

use std::collections::HashMap;
use std::sync::Arc;

use super::inputs::Inputs;
use super::origin;
use super::program::root;
use crate::manifest::{self, Content, Manifest};
use crate::model::Fault;
use crate::source::tree::{clean, join};
use crate::yaml;

const MAX_COMPLAINT_CHARS: usize = 500;

/// What kustomize says in its commoner errors, safe to repeat whatever stood around it.
const KNOWN_COMPLAINTS: &[&str] = &[
    "may not add resource with an already registered id",
    "failed to find unique target for patch",
    "no resource matches strategic merge patch",
    "unable to parse SM or JSON patch",
    "is not in or below",
    "cycle detected",
    "unknown field",
    "cannot unmarshal",
    "invalid literal source",
    "illegally repeats the key",
    "cannot merge or replace",
    "behavior must be merge or replace",
    "missing metadata.name",
    "missing kind",
    "doc is missing",
    "nothing selected by",
    "kustomization.yaml is empty",
    "Found multiple kustomization files",
    "it crashed",
];

/// Each object gets the file that first defined it, or else the kustomization's.
pub fn objects(inputs: &Inputs, printed: &str) -> Manifest {
    let root = root(inputs);
    let files: HashMap<_, _> = (inputs.files.keys())
        .map(|file| (clean(&join(&root, file)), file))
        .collect();
    // kustomize indents all text within an object, so this is never a line of some value.
    let texts = printed.split_inclusive("\n---\n").map(|text| (text, None));
    read(inputs, texts, |object| {
        files
            .get(&clean(&join("wrapper", &origin::take(object)?)))
            .copied()
    })
}

/// A chart by itself needs no kustomize.
pub fn of_chart(inputs: &Inputs) -> Manifest {
    let files = inputs
        .files
        .iter()
        .map(|(file, bytes)| (file, str::from_utf8(bytes).unwrap_or_default()));
    let texts = files.flat_map(|(file, text)| {
        text.split_inclusive("\n---\n")
            .map(move |it| (it, Some(file)))
    });
    read(inputs, texts, |_| None)
}

fn read<'a>(
    inputs: &'a Inputs,
    texts: impl Iterator<Item = (&'a str, Option<&'a Arc<str>>)>,
    origin_of: impl Fn(&mut yaml::Node) -> Option<&'a Arc<str>>,
) -> Manifest {
    let blame = |fault: &mut Fault| {
        fault.position = None;
        fault.message = format!("{} (as built by {})", fault.message, inputs.file);
    };
    let mut all = Manifest::default();
    for (text, file) in texts {
        let (mut one, mut release) = (Manifest::default(), None);
        let each = |mut object| {
            let file = origin_of(&mut object).or(file).unwrap_or(&inputs.file);
            let added = inputs.provenance.get(file);
            release = added.and_then(|it| it.release.as_ref());
            let file = added.map_or(file, |it| &it.file);
            one = manifest::read_built(file, &object, &inputs.tokens, &inputs.keys);
        };
        let text = text.strip_suffix("---\n").unwrap_or(text);
        let syntax = match yaml::decode(&inputs.file, text.as_bytes()) {
            Ok((text, _)) => yaml::parse(&inputs.file, &text, each),
            Err(fault) => vec![fault],
        };
        one.faults.extend(syntax);
        one.faults
            .iter_mut()
            .chain(&mut one.skipped)
            .for_each(blame);
        all.faults.append(&mut one.faults);
        all.skipped.append(&mut one.skipped);
        for document in one.documents {
            let mut document = Arc::unwrap_or_clone(document).into_built(&inputs.file);
            if let Some((namespace, name)) = release {
                document.namespace.get_or_insert(namespace.clone());
                document.chart = Some(format!("{namespace}/{name}").into());
            }
            document.doubts.iter_mut().for_each(blame);
            if let Content::Invalid(faults) = &mut document.content {
                faults.iter_mut().for_each(blame);
            }
            all.documents.push(document.into());
        }
    }
    if !all.faults.is_empty() {
        all.documents.clear();
    }
    origin::name_sets(inputs, &mut all.documents);
    all
}

/// kustomize quotes patches, literals and whole objects in its errors. So where its input has a
/// Secret, only a phrase that we know is passed on.
pub fn refusal(inputs: &Inputs, complaint: &str) -> Manifest {
    // Warnings about deprecated fields come first.
    let complaint = complaint
        .split_once("Error: ")
        .map_or(complaint, |(_, error)| error);
    let message = if may_hold_secrets(&inputs.text()) {
        let known = KNOWN_COMPLAINTS
            .iter()
            .find(|known| complaint.contains(**known));
        let known = known
            .map(|known| format!(" with \"{known}\""))
            .unwrap_or_default();
        format!("kustomize fails{known} (its whole message might quote a Secret)")
    } else {
        format!("kustomize fails: {}", gist(complaint))
    };
    let folder = if inputs.folder.is_empty() {
        "."
    } else {
        &inputs.folder
    };
    let flags = match inputs.provenance.values().any(|it| it.release.is_some()) {
        true => "--enable-helm ",
        false => "",
    };
    let remedy = format!("run `kustomize build {flags}{folder}`, and mend what it reports");
    Manifest {
        faults: vec![Fault::in_file(&inputs.file, message, remedy)],
        ..Manifest::default()
    }
}

fn may_hold_secrets(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
        matches!(word, "Secret" | "SecretList" | "stringData")
            || word.eq_ignore_ascii_case("secretGenerator")
    })
}

/// The cause comes last, after a clause for each folder on the way to it.
fn gist(complaint: &str) -> String {
    let line = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
    let last_folder = line
        .rfind("accumulation of path '")
        .or(line.rfind("directory '"));
    let cause = last_folder.and_then(|at| Some(line[at..].split_once("': ")?.1));
    let cause = cause.unwrap_or(&line);
    // After a file fails, kustomize tries it as a folder, and reports that too.
    let of_file = (cause.split_once("accumulation err='"))
        .and_then(|(_, rest)| Some(rest.split_once("': must build at directory")?.0));
    let cause = of_file.unwrap_or(cause).replace(char::is_control, " ");
    match cause.char_indices().nth(MAX_COMPLAINT_CHARS) {
        Some((end, _)) => format!("{}…", &cause[..end]),
        None => cause,
    }
}
