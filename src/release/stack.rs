//! One release: a pod template, its ports and its copies of config, under a hashed name.

use std::collections::{BTreeMap, BTreeSet};

use super::config::{self, Copies, Copy};
use super::router::ports;
use super::{Mistake, autoscaler, identity, references};
use crate::manifest::stackset::{
    ConfigurationResource, Named, Service, StackSetSpec, StackSpec, StackTemplate,
};
use crate::manifest::{Document, Snapshot};
use crate::model::ObjectKey;
use crate::model::{Digest, Fault, Kind, Packed, SetId, StackName, items, marks};

#[derive(Clone, Debug, PartialEq)]
pub struct Stack {
    pub name: StackName,
    pub digest: Digest,
    /// The StackSet's own labels.
    pub labels: BTreeMap<String, String>,
    /// For the Stack object.
    pub annotations: BTreeMap<String, String>,
    /// As the Stack object holds it: references name the copies, `service.ports` is written out,
    /// and `configurationResources` lists the copies.
    pub spec: StackSpec,
    /// None where the set had no routing at the stack's commit.
    pub backend_port: Option<u16>,
    /// Empty for a stack that was read back from the cluster, which holds only their names, and
    /// for one from history whose copies cannot be decrypted.
    pub copies: Vec<Copy>,
    /// The copies as the hash sees them, where an encrypted value makes that differ.
    pub hashed_copies: Option<Vec<Copy>>,
    /// The ConfigMaps and Secrets that its pods use live, and that Git had at its commit.
    pub live_config: Vec<ObjectKey>,
}

/// The templates that a StackSet declares, each with its pointer; the current one is first.
pub fn templates(spec: &StackSetSpec) -> impl Iterator<Item = (String, &StackTemplate)> {
    let extras = spec.extra_stacks.iter().enumerate();
    std::iter::once(("/spec/stackTemplate".into(), &spec.stack_template))
        .chain(extras.map(|(index, template)| (format!("/spec/extraStacks/{index}"), template)))
}

impl Stack {
    pub(super) fn build(
        set: &SetId,
        document: &Document,
        set_spec: &StackSetSpec,
        (pointer, written): (&str, &StackTemplate),
        snapshot: &Snapshot,
    ) -> Result<Self, Vec<Fault>> {
        let base = format!("{pointer}/spec");
        let place = |mistake: Mistake| mistake.place(document, &base);
        let spec = &written.spec;
        let mut template = identity::normal_template(spec.pod_template.unpack(), &document.labels);

        let mut faults: Vec<Fault> = check(set, spec, &template).into_iter().map(place).collect();
        let ports =
            ports::service_ports(spec, &template).map_err(|mistake| faults.push(place(mistake)));
        let backend_port = ports
            .as_ref()
            .map_or(Ok(None), |ports| ports::backend_port(set_spec, ports));
        let backend_port = backend_port.map_err(|mistake| faults.push(mistake.place(document, "")));
        let copies = config::copies(set, spec, &template, snapshot, &place)
            .map_err(|found| faults.extend(found));
        let (Ok(ports), Ok(backend_port), Ok(copies), true) =
            (ports, backend_port, copies, faults.is_empty())
        else {
            return Err(faults);
        };

        let Copies {
            committed: copies,
            plain,
        } = copies;
        let version = spec.version.as_deref();
        let digest = identity::digest(&set.name, version, &template, &ports, &copies);
        let mut taken = BTreeSet::new();
        if let Some(copy) = copies
            .iter()
            .find(|copy| !taken.insert((&copy.kind, identity::copy_name(&copy.original, &digest))))
        {
            return Err(vec![place(Mistake::at(
                "/podTemplate",
                format!(
                    "the copy of {} `{}` would have the same name as another copy",
                    copy.kind, copy.original
                ),
                "rename one of the two: in a copy's name, dots become dashes",
            ))]);
        }
        for reference in references::find(&template) {
            let copied = copies
                .iter()
                .any(|copy| copy.kind == reference.kind && copy.original == reference.name);
            if let Some(name) = template.pointer_mut(&reference.pointer).filter(|_| copied) {
                *name = identity::copy_name(&reference.name, &digest).into();
            }
        }
        let metadata = spec
            .service
            .as_ref()
            .map(|service| service.metadata.clone())
            .unwrap_or_default();
        Ok(Self {
            name: identity::stack_name(&set.name, version, &digest),
            labels: document.labels.clone(),
            annotations: written.metadata.annotations.clone(),
            spec: StackSpec {
                pod_template: Packed::new(&template),
                service: Some(Service { metadata, ports }),
                configuration_resources: copies
                    .iter()
                    .map(|copy| resource(copy, &digest))
                    .collect(),
                ..spec.clone()
            },
            backend_port,
            live_config: (references::find(&template).into_iter())
                .filter(|reference| !reference.optional)
                .map(|reference| set.beside(reference.kind, &reference.name))
                .filter(|key| snapshot.objects.contains_key(key))
                .collect(),
            hashed_copies: (copies != plain).then_some(copies),
            copies: plain,
            digest,
        })
    }

    /// A stack from a commit at which the set had no routing takes today's `backendPort`. So does
    /// any stack for a GRPCRoute beside another route: a stack records only one port.
    pub fn give_backend_port(&mut self, set: &StackSetSpec) -> Result<(), Mistake> {
        let for_stack = |mut mistake: Mistake| {
            mistake.message = format!("for {}, {}", self.name, mistake.message);
            mistake
        };
        if self.backend_port.is_none() {
            self.backend_port = ports::backend_port(set, self.ports()).map_err(for_stack)?;
        } else if let Some(route) = &set.grpc_route
            && (set.ingress.is_some() || set.http_route.is_some() || set.routegroup.is_some())
        {
            ports::grpc_port(route, self.ports()).map_err(for_stack)?;
        }
        Ok(())
    }

    pub fn version(&self) -> Option<&str> {
        self.spec.version.as_deref()
    }

    /// The pod template as it was hashed: its references name the originals, not the copies.
    pub fn written_template(&self) -> serde_json::Value {
        let mut template = self.spec.pod_template.unpack();
        for reference in references::find(&template) {
            let original = self.copies.iter().find(|copy| {
                copy.kind == reference.kind
                    && identity::copy_name(&copy.original, &self.digest) == reference.name
            });
            if let Some((copy, name)) = original.zip(template.pointer_mut(&reference.pointer)) {
                *name = copy.original.as_str().into();
            }
        }
        template
    }

    /// The digest that it would have under another version.
    pub fn digest_as(&self, set: &str, version: Option<&str>) -> Digest {
        let copies = self.hashed_copies.as_ref().unwrap_or(&self.copies);
        identity::digest(set, version, &self.written_template(), self.ports(), copies)
    }

    pub fn stack_version(&self) -> String {
        identity::stack_version(self.version(), &self.digest)
    }

    pub fn ports(&self) -> &[serde_json::Value] {
        self.spec
            .service
            .as_ref()
            .map_or(&[], |service| &service.ports)
    }

    /// The kinds and names of its copies, which are known even where their content is not.
    pub fn copy_names(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.spec
            .configuration_resources
            .iter()
            .filter_map(|resource| match resource {
                ConfigurationResource {
                    config_map_ref: Some(named),
                    ..
                } => Some((Kind::CONFIG_MAP, named.name.as_str())),
                ConfigurationResource {
                    secret_ref: Some(named),
                    ..
                } => Some((Kind::SECRET, named.name.as_str())),
                _ => None,
            })
    }
}

fn resource(copy: &Copy, digest: &Digest) -> ConfigurationResource {
    let named = Named {
        name: identity::copy_name(&copy.original, digest),
    };
    ConfigurationResource {
        config_map: None,
        config_map_ref: (copy.kind == Kind::CONFIG_MAP).then(|| named.clone()),
        secret_ref: (copy.kind == Kind::SECRET).then_some(named),
        platform_credentials_set: None,
    }
}

fn check(set: &SetId, spec: &StackSpec, template: &serde_json::Value) -> Vec<Mistake> {
    let mut mistakes = autoscaler::check(spec);
    if let Some(version) = spec
        .version
        .as_ref()
        .filter(|v| v.len() > 63 || !crate::model::is_dns_name(v))
    {
        mistakes.push(Mistake::at(
            "/version",
            format!("`{version}` is not a valid version"),
            "use at most 63 lower-case letters, digits, dashes and dots, with a letter or digit at each end",
        ));
    }
    if items(&template["spec"]["containers"]).is_empty() {
        mistakes.push(Mistake::at(
            "/podTemplate/spec",
            "the pod has no containers",
            "add one under `podTemplate.spec.containers`",
        ));
    }
    for label in [marks::SET, marks::STACK_VERSION] {
        let value = &template["metadata"]["labels"][label];
        if !value.is_null() && (label != marks::SET || *value != *set.name) {
            mistakes.push(Mistake::at(
                format!("/podTemplate/metadata/labels/{label}"),
                format!(
                    "the label `{label}` is part of the stack's selector, which stackpull sets"
                ),
                "remove it from the pod template and from the StackSet's labels",
            ));
        }
    }
    for (field, preview) in [("ingress", &spec.ingress), ("routegroup", &spec.routegroup)] {
        let hosts = preview
            .iter()
            .flat_map(|preview| &preview.hosts)
            .enumerate();
        mistakes.extend(
            hosts
                .filter(|(_, host)| !host.contains("$(STACK_NAME)"))
                .map(|(index, host)| {
                    Mistake::at(
                        format!("/{field}/hosts/{index}"),
                        format!("every stack would claim the preview host `{host}`"),
                        "put $(STACK_NAME) in it",
                    )
                }),
        );
    }
    mistakes
}
