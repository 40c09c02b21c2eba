//! Writes that change where requests go.

use serde_json::Value;

use super::pods::replicas_in;
use super::routers::{POINTERS, shares, shares_in};
use super::{Checker, Shares, Verdict, Written, require};
use crate::model::{Kind, ObjectKey};
use crate::simulation::cluster::{Objects, count, key};

/// What a write of a pointer amounts to.
enum Move {
    Decides,
    /// It repeats an earlier decision.
    Follows,
    /// It only repairs a hand edit or a deletion, and the other pointers will follow it.
    Repairs,
}

/// Whether `to` is how the pointer `key` would spell `split`.
pub fn follows(key: &ObjectKey, to: &Shares, split: &Shares) -> bool {
    if key.kind == Kind::SERVICE {
        return to.keys().all(|stack| split.contains_key(stack));
    }
    // A RouteGroup has whole percentages, and may round them another way than we do.
    let mut pairs = to.values().zip(split.values());
    to.keys().eq(split.keys()) && pairs.all(|(a, b)| a.abs_diff(*b) <= 1)
}

pub fn gaining<'a>(from: &'a Shares, to: &'a Shares) -> impl Iterator<Item = &'a String> {
    to.keys().filter(|stack| to.get(*stack) > from.get(*stack))
}

/// Whether it holds in one of these views: the cluster, say, or what the agent could know of it.
fn in_any(views: &[&Objects], key: &ObjectKey, holds: impl Fn(&Value) -> bool) -> bool {
    views
        .iter()
        .any(|objects| objects.get(key).is_some_and(|object| holds(object)))
}

fn version(object: Option<&Value>) -> u32 {
    let version = object.and_then(|object| object["metadata"]["resourceVersion"].as_str());
    version.map_or(0, |version| version.parse().unwrap())
}

fn answers(views: &[&Objects], stack: &str) -> bool {
    in_any(views, &key(Kind::SERVICE, stack), |_| true)
        && views.iter().any(|objects| has_a_pod(objects, stack))
}

pub fn has_a_pod(objects: &Objects, stack: &str) -> bool {
    in_any(&[objects], &key(Kind::DEPLOYMENT, stack), |deployment| {
        count(&deployment["spec"]["replicas"]) > 0
            && count(&deployment["status"]["availableReplicas"]) > 0
    })
}

/// Whether the stack has a Deployment that is short of pods.
pub fn lacks_pods(objects: &Objects, stack: &str) -> bool {
    in_any(&[objects], &key(Kind::DEPLOYMENT, stack), |deployment| {
        let wanted = count(&deployment["spec"]["replicas"]);
        wanted == 0 || count(&deployment["status"]["availableReplicas"]) < wanted
    })
}

impl Checker {
    pub(super) fn traffic(&mut self, write: &Written) -> Verdict {
        let Written { key, now, .. } = *write;
        if *key.name != *"shop" || !POINTERS.contains(&key.kind) {
            return Ok(());
        }
        let (from, to) = (
            shares(&key.kind, write.before),
            shares(&key.kind, write.after),
        );
        // A hand edit may have been ahead of the agent, whose write is a decision all the same.
        let is_its_own = !write.is_patch && key.kind != Kind::STACK_SET && !to.is_empty();
        let is_restored = self.given.get(key) == Some(&to);
        if from == to && (is_restored || !is_its_own) {
            return Ok(());
        }
        let views = &[write.cluster, write.told];
        for stack in from
            .keys()
            .filter(|stack| !to.contains_key(*stack) && answers(views, stack))
        {
            // Pointed at by hand, and its pods came before the watch could tell: the agent sees a dead end.
            let was_given = self.given.values().any(|given| given.contains_key(stack));
            if !was_given && !answers(&[write.told], stack) {
                continue;
            }
            let known = self.stacks.entry(stack.clone()).or_default();
            known.released = Some(now);
            known.draining_pods = replicas_in(write.cluster, stack);
        }
        if write.after.is_none() {
            self.given.remove(key);
            // With no route left, an override to what the status still has is a move without a write.
            let set = write.cluster.get(&super::key(Kind::STACK_SET, "shop"));
            let marks = set.map(|set| &set["metadata"]["annotations"]["stackpull.dev/override"]);
            let status = shares_in(write.cluster, &Kind::STACK_SET);
            let named = marks
                .and_then(|it| it.as_str())
                .filter(|_| self.routes().is_empty());
            if named.is_some_and(|name| status.keys().eq([name])) {
                self.decided = status;
            } else if self.routes().is_empty() {
                self.left_to_the_status = Some(status);
            }
            return Ok(());
        }
        require!(Readiness, !to.is_empty(), "{key} sends requests nowhere");

        match self.judge(write, &from, &to) {
            Move::Decides => {
                self.decision(write, &to)?;
                self.left_to_the_status = None;
                self.decided = to.clone();
            }
            Move::Repairs => {
                self.note_holds(&to, now);
                self.decided = to.clone();
            }
            Move::Follows => {}
        }
        if self.is_lost && key.kind == Kind::STACK_SET {
            self.is_lost = false;
            // A route that Git had dropped went with the set, by no write of the agent's.
            let routes = self.routes();
            (self.given)
                .retain(|it, _| write.cluster.contains_key(it) || routes.contains(&it.kind));
            let led = (self.routes().first()).map(|kind| shares_in(write.cluster, kind));
            if led.is_none_or(|led| led == to) {
                self.decided = to.clone();
            }
        }
        // The status is only a report, unless another controller routes by it.
        let is_report = key.kind == Kind::STACK_SET
            && write
                .after
                .is_some_and(|set| set["spec"]["externalIngress"].is_null());
        // What pointed nowhere cannot make things worse.
        let has_pods = |stack: &String| {
            write
                .cluster
                .contains_key(&super::key(Kind::DEPLOYMENT, stack))
        };
        for stack in gaining(&from, &to).filter(|_| !is_report && from.keys().any(has_pods)) {
            require!(
                Readiness,
                answers(views, stack) || answers(&[write.cluster, write.planned_on], stack),
                "{key} gives weight to {stack}, which cannot answer"
            );
        }
        self.given_at.insert(key.clone(), version(write.after));
        self.given_before.extend(self.given.insert(key.clone(), to));
        Ok(())
    }

    fn judge(&self, write: &Written, from: &Shares, to: &Shares) -> Move {
        let key = write.key;
        let is_restored = self.given.get(key) == Some(to);
        let is_asked = self.goal.is_some() && self.by_release(to) == self.goal;
        // A way back is a decision, also where a route that lags still has that split.
        let is_way_back = is_asked
            && key.kind != Kind::SERVICE
            && *from == self.decided
            && write.annotation("stackpull.dev/override").is_none();
        // So is any move of the first route, even where a lagging status happens to look alike.
        let routes = match self.goal {
            Some(_) => self.routes(),
            None => self.live_routes(write.told),
        };
        let is_first = routes.first() == Some(&key.kind);
        let leads =
            is_first && write.before.is_some() && self.given.get(key) == Some(&self.decided);
        let follows = self.follows_another(key, from, to) || self.follows_old_news(write, to);
        if !follows || ((is_way_back || leads) && !is_restored) {
            Move::Decides
        } else if is_way_back || (is_first && write.before.is_none()) {
            Move::Repairs
        } else {
            Move::Follows
        }
    }

    /// Whether some pointer has this split already.
    fn follows_another(&self, key: &ObjectKey, from: &Shares, to: &Shares) -> bool {
        if key.kind == Kind::SERVICE {
            return (self.given.values().chain([&self.decided]))
                .any(|given| follows(key, to, given));
        }
        self.given
            .iter()
            .any(|(other, given)| match other.kind == Kind::SERVICE {
                // With all else gone, the Service is the last record of where the traffic was.
                true => given == to && from.is_empty(),
                false => follows(key, to, given),
            })
    }

    /// When the answer to a move is lost, the others may follow the move before it.
    fn follows_old_news(&self, write: &Written, to: &Shares) -> bool {
        self.given.iter().any(|(lead, given)| {
            let told = shares_in(write.told, &lead.kind);
            let is_behind = version(write.told.get(lead).map(|it| &**it)) < self.given_at[lead];
            // A hand edit hides which move that was, and may even look like the new one.
            let looks_new = told == *given && is_behind;
            let is_hidden = looks_new
                || (!self.given_before.contains(&told)
                    && told != shares_in(write.cluster, &lead.kind));
            let mut earlier = (self.given_before.iter()).filter(|it| **it == told || is_hidden);
            lead != write.key
                && (told != *given || looks_new)
                && earlier.any(|it| follows(write.key, to, it))
        })
    }

    /// A split that nothing has yet.
    fn decision(&mut self, write: &Written, to: &Shares) -> Verdict {
        match write.annotation("stackpull.dev/override") {
            Some(stack) => require!(
                GitDecides,
                to.get(stack) == Some(&100),
                "{to:?} despite the override {stack}"
            ),
            None => {
                require!(
                    ErrorsChangeNothing,
                    self.goal.is_some(),
                    "traffic moves to {to:?}"
                );
                self.may_move(write, to)?;
                self.on_the_way(write, to)?;
                require!(
                    GitDecides,
                    self.tip().rollout.is_some() || self.by_release(to) == self.goal,
                    "{to:?} is not {:?}",
                    self.goal
                );
            }
        }
        let percent = self
            .tip()
            .min_ready_percent
            .filter(|percent| (1..100).contains(percent))
            .unwrap_or(100) as u32;
        let views = &[write.cluster, write.told];
        // The first route can be ahead of `decided`: an old one that leads again, or one rebuilt from the Service.
        let first = self.routes().into_iter().next();
        let given = |kind| self.given.get(&key(kind, "shop"));
        // A Service from Git outlives its set. Until a route is back, it is all that leads anywhere, so gains
        // count from it, and not from the split that went with the set.
        let is_routed = (first.iter()).any(|kind| match write.key.kind == *kind {
            true => write.before.is_some(),
            false => write.cluster.contains_key(&key(kind.clone(), "shop")),
        });
        let outlives = self.is_lost && self.tip().companions.main_service && !is_routed;
        let (from, led) = match given(Kind::SERVICE).filter(|_| outlives) {
            Some(selected) => (selected, None),
            None => (&self.decided, first.and_then(given)),
        };
        let is_new = |stack: &&String| led.is_none_or(|led| led.get(*stack) < to.get(*stack));
        for stack in gaining(from, to).filter(is_new) {
            let is_way_back = self
                .stacks
                .get(stack)
                .is_some_and(|known| known.most_weight >= to[stack]);
            let least = write
                .told
                .get(&key(Kind::AUTOSCALER, stack))
                .map_or(0, |hpa| count(&hpa["spec"]["minReplicas"]));
            let is_ready = in_any(views, &key(Kind::DEPLOYMENT, stack), |deployment| {
                let (wanted, status) = (
                    count(&deployment["spec"]["replicas"]).max(least),
                    &deployment["status"],
                );
                status["observedGeneration"] == deployment["metadata"]["generation"]
                    && (is_way_back
                        || count(&status["availableReplicas"]) * 100 >= wanted * percent)
            });
            require!(
                Readiness,
                is_ready && answers(views, stack),
                "{stack} gains weight, and is not ready"
            );
            let copy = key(
                Kind::CONFIG_MAP,
                &format!("settings{}", &stack[stack.len() - 9..]),
            );
            require!(
                Readiness,
                in_any(views, &copy, |_| true),
                "{stack} gains weight without its config"
            );
        }
        for (stack, share) in to {
            let known = self.stacks.entry(stack.clone()).or_default();
            known.most_weight = known.most_weight.max(*share);
        }
        self.note_split(write, to);
        Ok(())
    }
}
