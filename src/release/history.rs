//! What a set has released, and how each release ended. `status.history` is a stored format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Desired, Goal, Stack, identity};
use crate::model::{Change, Split, StackName, Timestamp, clip, items, plain};

pub const MOST_RELEASES: usize = 50;
const MOST_IMAGES: usize = 8;

/// One period in which a stack had traffic, or a stack that never had any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub stack: StackName,
    pub version: Option<String>,
    #[serde(default)]
    pub images: Vec<String>,
    /// The one that made the stack, or gave it its traffic back.
    pub commit: Option<String>,
    pub author: Option<String>,
    pub title: Option<String>,
    pub from: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub outcome: Outcome,
    /// It has had all traffic, with no rollout under way.
    #[serde(default)]
    pub completed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Serving,
    Replaced,
    Rejected,
    RolledBack,
    NeverServed,
}

/// Newest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(pub Vec<Release>);

/// How a set stands at one moment.
pub struct Moment<'a> {
    pub time: Timestamp,
    pub split: &'a Split,
    /// None while Git does not decide: it is at fault, or there is an override.
    pub goal: Option<&'a Goal>,
    pub stack: &'a dyn Fn(&StackName) -> Option<&'a Stack>,
    pub is_rejected: &'a dyn Fn(&StackName) -> bool,
    pub is_rolling_out: bool,
    pub is_rolled_back: bool,
    /// The last commit to change the set's stacks or their weights, if that is known.
    pub change: Option<&'a Change>,
}

impl Release {
    pub fn new(name: &StackName, stack: Option<&Stack>, change: Option<&Change>) -> Self {
        let template = stack
            .map(|it| it.spec.pod_template.unpack())
            .unwrap_or_default();
        let containers = ["containers", "initContainers"].map(|it| items(&template["spec"][it]));
        let images = containers
            .into_iter()
            .flatten()
            .filter_map(|it| it["image"].as_str());
        Self {
            stack: name.clone(),
            version: stack.and_then(Stack::version).map(String::from),
            images: images
                .take(MOST_IMAGES)
                .map(|it| clip(&plain(it), 300))
                .collect(),
            commit: change.map(|it| it.commit.to_string()),
            author: change.map(|it| it.header.author.clone()),
            title: change.map(|it| it.header.title.clone()),
            from: None,
            until: None,
            outcome: Outcome::NeverServed,
            completed: false,
        }
    }

    pub fn serves_at(&self, time: Timestamp) -> bool {
        self.from.is_some_and(|from| from <= time) && self.until.is_none_or(|until| time < until)
    }

    /// As in `1a2b3c4d by Ada: Release v2`.
    pub fn origin(&self) -> Option<String> {
        let commit = self.commit.as_deref()?;
        let author = self.author.iter().map(|it| format!(" by {it}"));
        let parts = author.chain(self.title.iter().map(|it| format!(": {it}")));
        Some(commit.get(..8).unwrap_or(commit).to_owned() + &String::from_iter(parts))
    }
}

impl History {
    /// An entry that a newer version wrote, and that cannot be read, is left out.
    pub fn read(status: &Value) -> Self {
        Self(
            items(&status["history"])
                .iter()
                .flat_map(Release::deserialize)
                .collect(),
        )
    }

    pub fn advance(&mut self, now: &Moment) {
        // Whole seconds, rounded down, so that a period ends when the next begins.
        let time = Timestamp::from_second(now.time.as_second()).unwrap_or(now.time);
        let is_asked = |name: &StackName| now.goal.is_some_and(|it| it.split.has(name));
        for name in now.split.stacks() {
            let place = self.0.iter().position(|it| it.stack == *name);
            let entry = match place.map(|place| (place, &self.0[place])) {
                Some((_, open)) if open.outcome == Outcome::Serving => continue,
                Some((place, unserved)) if unserved.from.is_none() => self.0.remove(place),
                // An override, or a failed rollout, gives traffic back with no commit that says so.
                Some((_, earlier)) if !is_asked(name) || now.change.is_none() => Release {
                    until: None,
                    completed: false,
                    ..earlier.clone()
                },
                _ => Release::new(
                    name,
                    (now.stack)(name),
                    now.change.filter(|_| is_asked(name)),
                ),
            };
            let serving = Release {
                from: Some(time),
                outcome: Outcome::Serving,
                ..entry
            };
            self.0.insert(0, serving);
        }
        let declared = now.goal.into_iter().flat_map(|goal| {
            goal.stacks
                .keys()
                .filter(|it| goal.split.has(it) || **it == goal.current)
        });
        for name in declared {
            if self.newest(name).is_none() {
                self.0
                    .insert(0, Release::new(name, (now.stack)(name), now.change));
            }
        }
        for place in 0..self.0.len() {
            let entry = &self.0[place];
            let name = &entry.stack;
            let is_rejected = (now.is_rejected)(name);
            let outcome = match entry.outcome {
                Outcome::Serving if now.split.has(name) || now.split.is_empty() => Outcome::Serving,
                Outcome::Serving | Outcome::NeverServed if is_rejected => Outcome::Rejected,
                Outcome::Serving if now.is_rolled_back || self.has_gone_back(name, now) => {
                    Outcome::RolledBack
                }
                Outcome::Serving => Outcome::Replaced,
                ended => ended,
            };
            let entry = &mut self.0[place];
            if entry.outcome == Outcome::Serving && outcome != Outcome::Serving {
                entry.until = Some(time);
            }
            let has_all = outcome == Outcome::Serving && now.split.len() == 1;
            entry.completed |= has_all && !now.is_rolling_out && !is_rejected;
            entry.outcome = outcome;
        }
        // What serves stays, however many releases have failed since.
        while let Some(oldest) = (self.0.iter().rposition(|it| it.outcome != Outcome::Serving))
            .filter(|_| self.0.len() > MOST_RELEASES)
        {
            self.0.remove(oldest);
        }
    }

    pub fn newest(&self, stack: &StackName) -> Option<&Release> {
        self.0.iter().find(|it| it.stack == *stack)
    }

    /// Whether all traffic is with stacks that came before this one, and no newer one is on its way.
    fn has_gone_back(&self, stack: &StackName, now: &Moment) -> bool {
        let first = |name: &StackName| self.0.iter().rposition(|it| it.stack == *name);
        !now.is_rolling_out && now.split.stacks().all(|other| first(other) > first(stack))
    }

    /// What `stackpull rollback` goes to: the last stack but the template's that served to the end, and
    /// has not been taken back since. Under a rollback, it is the last before the one that serves.
    pub fn way_back(&self, desired: &Desired) -> Option<&Release> {
        let serving = desired
            .rollback
            .as_ref()
            .filter(|it| it.is_in_force)
            .map(|it| &it.to);
        let place = self
            .0
            .iter()
            .rposition(|it| serving.is_some_and(|to| to == it.stack.as_str()));
        let mut earlier = self.0.iter().skip(place.map_or(0, |it| it + 1));
        earlier.find(|it| {
            let last = self.newest(&it.stack).map(|it| it.outcome);
            it.completed
                && it.stack != desired.current().name
                && identity::ends_in_hash(it.stack.as_str())
                && matches!(last, Some(Outcome::Serving | Outcome::Replaced))
        })
    }
}
