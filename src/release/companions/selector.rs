//! Kubernetes' label selectors, and finding what one selects among thousands.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::model::{items, members, text};

/// Kept for every workload, and even a map of one label takes 500 bytes.
#[derive(Debug, PartialEq)]
pub struct Labels(pub Box<[(String, String)]>);

impl From<BTreeMap<String, String>> for Labels {
    fn from(labels: BTreeMap<String, String>) -> Self {
        Self(labels.into_iter().collect())
    }
}

pub fn labels(map: &Value) -> BTreeMap<String, String> {
    let pairs = members(map).map(|(key, value)| (key.clone(), text(value).into()));
    pairs.collect()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// None for any value.
    values: Option<Vec<String>>,
    /// False for `NotIn` and `DoesNotExist`.
    must_hold: bool,
}

impl Selector {
    /// A Service's: labels that must all be there.
    pub fn of_labels(map: &Value) -> Self {
        let all = labels(map).into_iter().map(|(key, value)| Requirement {
            key,
            values: Some(vec![value]),
            must_hold: true,
        });
        Self(all.collect())
    }

    /// With `matchLabels` and `matchExpressions`.
    pub fn read(selector: &Value) -> Self {
        let mut this = Self::of_labels(&selector["matchLabels"]);
        for expression in items(&selector["matchExpressions"]) {
            let operator = text(&expression["operator"]);
            let values = items(&expression["values"]).iter();
            this.0.push(Requirement {
                key: text(&expression["key"]).into(),
                values: (!matches!(operator, "Exists" | "DoesNotExist"))
                    .then(|| values.map(|it| text(it).into()).collect()),
                must_hold: !matches!(operator, "NotIn" | "DoesNotExist"),
            });
        }
        this
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|it| {
            let has = |value| it.values.as_ref().is_none_or(|all| all.contains(value));
            (labels.0.iter()).any(|(key, value)| *key == it.key && has(value)) == it.must_hold
        })
    }

    /// One that asks for no label also selects pods that Git knows nothing of.
    pub fn asks_for_a_label(&self) -> bool {
        self.0.iter().any(|it| it.must_hold)
    }
}

/// Labelled things of one namespace.
pub struct Selectable<'a, T> {
    all: Vec<(&'a Labels, T)>,
    by_label: BTreeMap<(&'a str, &'a str), Vec<usize>>,
}

impl<T> Default for Selectable<'_, T> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            by_label: BTreeMap::new(),
        }
    }
}

impl<'a, T> Selectable<'a, T> {
    pub fn add(&mut self, labels: &'a Labels, item: T) {
        for (key, value) in &labels.0 {
            let slot = self.by_label.entry((key, value)).or_default();
            slot.push(self.all.len());
        }
        self.all.push((labels, item));
    }

    /// Only those with the selector's rarest label are looked at.
    pub fn select<'s>(&'s self, selector: &'s Selector) -> Vec<&'s T> {
        let lists = selector
            .0
            .iter()
            .filter(|it| it.must_hold)
            .filter_map(|it| {
                let values = it.values.as_ref()?.iter();
                let lists = values.filter_map(|value| self.by_label.get(&(&*it.key, &**value)));
                Some(Vec::from_iter(lists))
            });
        let rarest = lists.min_by_key(|lists| lists.iter().map(|it| it.len()).sum::<usize>());
        let places: BTreeSet<usize> = match rarest {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => (0..self.all.len()).collect(),
        };
        let found = places.into_iter().filter_map(|place| self.all.get(place));
        let found = found.filter(|(labels, _)| selector.matches(labels));
        found.map(|(_, item)| item).collect()
    }
}
