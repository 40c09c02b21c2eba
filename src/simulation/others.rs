//! The rest of the repository: other StackSets, plain Deployments and their ConfigMaps.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::commit::{BROKEN, Commit};
use super::dice::Dice;
use crate::model::json;
use crate::model::{Kind, known_kind};

const SETS: [&str; 3] = ["api", "blog", "cart"];
const WORKERS: [&str; 3] = ["mailer", "pruner", "sender"];
pub const CONFIG_MAPS: [&str; 3] = ["flags", "limits", "texts"];
/// A custom resource, and the plain Deployment that removes its finalizer.
pub const WIDGET: Kind = known_kind!("example.org", "Widget");
pub const OPERATOR: &str = "pruner";
pub const BROKEN_FILE: &str = "notes.yaml";

/// Its version is its image's number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherSet {
    pub image: u32,
    pub after: Option<String>,
}

/// A plain Deployment, whose pods restart when its ConfigMap changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    pub image: u32,
    pub config: String,
    #[serde(default)]
    pub after: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigMap {
    pub value: u32,
    pub is_kept: bool,
}

fn container(image: u32, more: Value) -> Value {
    let mut container = more;
    (container["name"], container["image"]) = ("app".into(), format!("shop:{image}").into());
    json!({"containers": [container]})
}

impl Commit {
    /// Paths and texts.
    pub fn other_files(&self) -> Vec<(String, String)> {
        let sets = self.sets.iter().map(|(name, set)| {
            let pod = container(set.image, json!({"ports": [{"containerPort": 80}]}));
            json!({
                "apiVersion": "zalando.org/v1",
                "kind": "StackSet",
                "metadata": {"name": name, "annotations": {"stackpull.dev/after": set.after}},
                "spec": {
                    "httpRoute": {"hostnames": [format!("{name}.example.org")], "parentRefs": [{"name": "edge"}]},
                    "stackTemplate": {"spec": {"version": format!("v{}", set.image), "podTemplate": {"spec": pod}}},
                },
            })
        });
        let workers = self.workers.iter().map(|(name, worker)| {
            let config = json!({"envFrom": [{"configMapRef": {"name": worker.config}}]});
            let labels = json!({"app": name});
            let template =
                json!({"metadata": {"labels": labels}, "spec": container(worker.image, config)});
            json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": name, "annotations": {"wave.pusher.com/update-on-config-change": "true", "stackpull.dev/after": worker.after}},
                "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template},
            })
        });
        let config_maps = self.config_maps.iter().map(|(name, map)| {
            let annotations = json!({"stackpull.dev/prune": map.is_kept.then_some("false")});
            json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": name, "annotations": annotations},
                "data": {"number": map.value.to_string()},
            })
        });
        let widget = (self.has_widget).then(|| json!({"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": "widget"}}));
        let files = sets
            .chain(workers)
            .chain(config_maps)
            .chain(widget)
            .map(|mut object| {
                json::drop_nulls(&mut object);
                let name = json::text(&object["metadata"]["name"]);
                (format!("{name}.yaml"), object.to_string())
            });
        let broken = (BROKEN_FILE.into(), "apiVersion: v1\nkind: [".into());
        files
            .chain(self.has_broken_file.then_some(broken))
            .collect()
    }

    /// `fresh` is a number that no earlier commit has used.
    pub fn change_others(&mut self, dice: &mut Dice, fresh: u32) {
        let (set, worker) = (dice.one_of(&SETS), dice.one_of(&WORKERS));
        let config = String::from(dice.one_of(&CONFIG_MAPS));
        let map = ConfigMap {
            value: fresh,
            is_kept: dice.chance(20),
        };
        match dice.between(1, 100) {
            1..=30 => {
                let earlier = self.sets.keys().filter(|other| other.as_str() < set);
                let after = dice.any(earlier.cloned()).filter(|_| dice.chance(60));
                let image = if dice.chance(15) { BROKEN } else { fresh };
                self.sets.insert(set.into(), OtherSet { image, after });
            }
            31..=48 => {
                self.config_maps.entry(config.clone()).or_insert(map);
                let image = if dice.chance(15) { BROKEN } else { fresh };
                let after = dice
                    .any(self.sets.keys().cloned())
                    .filter(|_| dice.chance(30));
                self.workers.insert(
                    worker.into(),
                    Worker {
                        image,
                        config,
                        after,
                    },
                );
                self.has_widget |= worker == OPERATOR;
            }
            49..=50 => self.has_widget = false,
            51..=62 => drop(self.config_maps.insert(config, map)),
            63..=70 => drop(self.sets.remove(set)),
            71..=78 => drop(self.workers.remove(worker)),
            79..=86 => drop(self.config_maps.remove(&config)),
            87..=89 => self.sets.clear(),
            90..=92 => self.workers.clear(),
            93..=96 => self.allows_pruning = true,
            _ => self.has_broken_file = true,
        }
        let names = Vec::from_iter(self.sets.keys().cloned());
        for set in self.sets.values_mut() {
            set.after.take_if(|other| !names.contains(other));
        }
        for worker in self.workers.values_mut() {
            worker.after.take_if(|other| !names.contains(other));
        }
        self.has_widget &= self.workers.contains_key(OPERATOR);
    }
}
