//! The script that a seed stands for. It depends on nothing that the agent does.

use super::cluster::Gateway;
use super::commit::{BROKEN, Commit, FAULTY, Flaw, Release, Rollout, Routers};
use super::dice::Dice;
use super::on_call::{Rollback, Window};
use super::others::CONFIG_MAPS;
use super::play::WRITTEN;
use super::script::{Ingress, Script, Setup, Step};

pub fn script(seed: u64) -> Script {
    let mut dice = Dice(seed);
    let gateway = Ingress::Gateway;
    let setup = Setup {
        ingress: dice.one_of(&[gateway, gateway, Ingress::Skipper, Ingress::Plain]),
        has_preview_hosts: dice.chance(15),
        crashes: [100, 0, 10][(seed % 3) as usize],
        lost_answers: dice.one_of(&[0, 0, 5]),
        missing: (dice.chance(5)).then(|| dice.one_of(&["HTTPRoute", "RouteGroup"]).into()),
        has_foreign_service: dice.chance(5),
        has_standby: dice.chance(20),
        timing: seed,
    };
    let mut author = Author {
        has_others: dice.chance(50),
        has_companions: dice.chance(40),
        on_call: Some(Dice(!seed)).filter(|_| seed % 10 < 3),
        dice,
        script: Script {
            setup,
            steps: Vec::new(),
        },
        commits: Vec::new(),
    };
    author.write();
    author.script
}

struct Author {
    /// The repository has more than `shop`.
    has_others: bool,
    has_companions: bool,
    /// For a history with rollbacks and freezes.
    on_call: Option<Dice>,
    dice: Dice,
    script: Script,
    commits: Vec<Commit>,
}

impl Author {
    fn write(&mut self) {
        let mut first = self.first_commit();
        self.change_others(&mut first, 8);
        self.commit(first);
        if self.dice.chance(80) {
            self.script.steps.push(Step::Rest);
        }
        for _ in 0..self.dice.between(2, 6) {
            let mut commit = self.next_commit();
            let has_rollout = commit.rollout.is_some();
            self.change_others(&mut commit, 2);
            self.commit(commit);
            // One push brings both, unless the agent gets a turn between them.
            if self.has_others && self.dice.chance(40) {
                let between = self.dice.chance(40).then_some(Step::Rest);
                self.script.steps.extend(between);
                let mut commit = self.next_plain();
                self.change_others(&mut commit, 3);
                self.commit(commit);
            }
            for _ in 0..self.dice.between(0, 3) {
                self.work();
                self.mishap();
            }
            self.act_on_call();
            if self.dice.chance(40) {
                self.work();
                continue;
            }
            self.script.steps.push(Step::Rest);
            for _ in 0..self.dice.between(0, if has_rollout { 3 } else { 1 }) {
                let seconds = if has_rollout { 61 } else { 16 };
                self.script.steps.extend([Step::Wait(seconds), Step::Rest]);
            }
        }
    }

    fn commit(&mut self, mut commit: Commit) {
        // What a file that has never parsed would have said is beside the point.
        if self.has_companions && commit.flaw != Some(Flaw::ConfigDoesNotParse) {
            let chance = if self.commits.is_empty() { 55 } else { 8 };
            commit.companions.change(&mut self.dice, chance);
        }
        self.commits.push(commit.clone());
        self.script.steps.push(Step::Commit(commit));
    }

    /// Someone commits a rollback or a freeze, or takes one out.
    fn act_on_call(&mut self) {
        let Some(mut dice) = self.on_call.as_mut().map(Dice::another) else {
            return;
        };
        let mut next = self.next_plain();
        let earlier = self.commits.iter().filter(|it| it.parses());
        let to = dice.any(
            earlier
                .map(|it| it.release)
                .filter(|it| *it != next.release),
        );
        match dice.between(1, 100) {
            1..=35 if next.parses() && to.is_some() => {
                let from = next.release;
                next.rollback = to.map(|to| Rollback { from, to });
            }
            36..=42 => next.rollback = None,
            43..=65 => {
                let from = dice.one_of(&[0, 0, 30, 100, 400]);
                next.freeze = Some(Window(from, from + dice.one_of(&[90, 400, 1500])));
            }
            66..=68 => next.freeze = None,
            _ => return,
        }
        self.script
            .steps
            .extend(dice.chance(50).then_some(Step::Rest));
        self.commit(next);
    }

    fn change_others(&mut self, commit: &mut Commit, most: u32) {
        for _ in 0..self.dice.between(0, most) * u32::from(self.has_others) {
            commit.change_others(&mut self.dice, self.commits.len() as u32 + 1);
        }
    }

    /// The tip without its trailers. A broken file is often mended.
    fn next_plain(&mut self) -> Commit {
        let tip = self.commits.last().unwrap().clone();
        Commit {
            is_urgent: false,
            allows_pruning: false,
            has_broken_file: tip.has_broken_file && self.dice.chance(40),
            ..tip
        }
    }

    fn work(&mut self) {
        let prompt = self.dice.one_of(&[0, 50, 90, 100]);
        let always_crashes = self.script.setup.crashes == 100;
        let passes = self.dice.between(0, 6) * if always_crashes { 2 } else { 1 };
        (self.script.steps).extend((passes > 0).then_some(Step::Work { passes, prompt }));
    }

    fn newest_version(&self) -> u32 {
        let versions = self.commits.iter().map(|commit| commit.release.version);
        versions.max().unwrap()
    }

    fn mishap(&mut self) {
        let newest = self.newest_version();
        let dice = &mut self.dice;
        if self.script.setup.has_standby && dice.chance(30) {
            return self.script.steps.push(Step::Failover);
        }
        let stack = (dice.between(1, newest), dice.between(0, 1));
        let route = dice.between(0, 2);
        let step = match dice.between(1, 119) {
            1..=2 => Step::PointAtTheLastMoment { route, stack },
            3..=4 => Step::PointAsItFallsAsleep { route, stack },
            5..=7 => Step::ScaleDuringARepair(stack),
            8..=10 => Step::NoData,
            11..=22 => Step::Wait(dice.one_of(&[5, 14, 16, 16, 61, 301, 4000])),
            23..=25 => Step::ClockGoesBack(dice.one_of(&[10, 600])),
            26..=35 => Step::PodsFail {
                stack,
                survivors: dice.between(0, 1),
                for_good: dice.chance(50),
            },
            36..=47 => Step::Load(dice.between(1, 12)),
            48..=55 => Step::Refuse(dice.one_of(&WRITTEN).name.to_string()),
            56..=63 => Step::Mend,
            64..=67 => Step::Override(stack),
            68 => Step::Override((0, 0)),
            69..=71 => Step::Suspend,
            72..=81 => Step::Point { route, stack },
            82..=85 => Step::Scale {
                stack,
                replicas: dice.between(0, 8),
            },
            86..=87 => Step::Pause(stack),
            88..=89 => Step::EditStack(stack),
            90 => Step::EditStackSet,
            91..=92 => Step::GarbleRecord,
            106..=108 => Step::GitIsDown,
            109..=116 => Step::Gateway(dice.one_of(&[Gateway::IsSilent, Gateway::Rejects])),
            117..=119 => Step::ForeignPod(dice.one_of(&CONFIG_MAPS).into()),
            93..=95 => Step::Delete {
                kind: "StackSet".into(),
                place: 0,
            },
            _ => Step::Delete {
                kind: dice.one_of(&WRITTEN).name.to_string(),
                place: dice.between(0, 5),
            },
        };
        self.script.steps.push(step);
    }

    fn first_commit(&mut self) -> Commit {
        let routers = self.routers();
        let dice = &mut self.dice;
        let recreates = dice.chance(12);
        let steps = match recreates {
            true => dice.one_of(&[&[100][..], &[]]),
            false => dice.one_of(&[&[5, 25][..], &[5, 25], &[20], &[10, 100], &[]]),
        };
        let rollout = Rollout {
            has_deadline: dice.chance(50),
            has_query: !steps.is_empty() && dice.chance(85),
            has_request: dice.chance(30),
            failure_limit: dice.between(0, 1),
            freezes: dice.chance(20),
            steps: steps.to_vec(),
        };
        let can_split = !(routers.ingress && self.script.setup.ingress == Ingress::Plain);
        Commit {
            rollout: (can_split && dice.chance(55)).then_some(rollout),
            migrates: dice.chance(15),
            has_preview_header: (routers.http_route || routers.route_group) && dice.chance(20),
            replicas: dice.between(1, 4),
            autoscaler: dice
                .chance(50)
                .then(|| (dice.between(1, 3), dice.between(3, 12))),
            routers,
            min_ready_percent: dice.one_of(&[None, None, Some(50), Some(85)]),
            ttl: dice.one_of(&[None, None, Some(0), Some(0), Some(60)]),
            limit: dice.one_of(&[None, Some(1), Some(1), Some(2)]),
            warm_limit: dice.one_of(&[None, Some(0), Some(1), Some(1)]),
            prescale: dice.one_of(&[None, None, Some(true), Some(false)]),
            copies_a_secret: dice.chance(15),
            recreates,
            ..Commit::default()
        }
    }

    fn routers(&mut self) -> Routers {
        if self.has_companions && self.dice.chance(25) {
            return Routers::default();
        }
        let ingress = self.dice.chance(60);
        let is_taken = ingress && self.script.setup.ingress == Ingress::Gateway;
        Routers {
            ingress,
            http_route: !is_taken && self.dice.chance(20),
            route_group: self.dice.chance(25),
            external: self.dice.chance(20),
        }
    }

    fn next_commit(&mut self) -> Commit {
        let routers = self.routers();
        let newest = self.newest_version();
        let mut next = Commit {
            flaw: None,
            ..self.next_plain()
        };
        let (commits, dice) = (&self.commits, &mut self.dice);
        let fresh = commits.len() as u32 + 1;
        let split = |dice: &mut Dice, first: u32| {
            let mut versions: Vec<u32> = (1..=newest).filter(|version| *version != first).collect();
            let shares: &[u32] =
                dice.one_of(&[&[100][..], &[10, 90], &[50, 50], &[0, 100], &[25, 50, 25]]);
            let mut traffic = vec![(first, shares[0])];
            for share in &shares[1..] {
                match dice.any(0..versions.len()) {
                    Some(index) => traffic.push((versions.remove(index), *share)),
                    None => traffic[0].1 += share,
                }
            }
            traffic
        };
        let is_failing = next.release.image >= FAULTY || next.release.image == BROKEN;
        if next.rollout.is_some() && is_failing && dice.chance(45) {
            return Commit {
                retry: Some(fresh),
                ..next
            };
        }
        if next.rollout.is_some() && dice.chance(25) {
            next.release = Release {
                version: newest + 1,
                image: FAULTY + fresh,
                ..next.release
            };
            return next.traffic(&[]);
        }
        match dice.between(1, 100) {
            1..=35 => {
                let faulty = if next.rollout.is_some() {
                    FAULTY + fresh
                } else {
                    fresh
                };
                let image = dice.one_of(&[BROKEN, faulty, faulty, fresh, fresh, fresh, fresh]);
                next.is_urgent = dice.chance(8);
                next.release = Release {
                    version: newest + 1,
                    image,
                    ..next.release
                };
                next.traffic = if dice.chance(if next.recreates { 90 } else { 50 }) {
                    Vec::new()
                } else {
                    split(dice, newest + 1)
                };
            }
            36..=37 if next.rollout.is_some() => next.retry = Some(fresh),
            36..=45 => next.release.config = fresh,
            46..=58 => {
                let first = dice.between(1, newest);
                next.traffic = split(dice, first);
            }
            59..=70 => next = commits[commits.len().saturating_sub(2)].clone(),
            71..=77 => next = dice.one_of(commits),
            78..=82 => next.replicas = dice.between(1, 6),
            83..=86 => {
                next.autoscaler = dice
                    .chance(70)
                    .then(|| (dice.between(1, 4), dice.between(4, 12)))
            }
            87..=90 => next.routers = routers,
            91..=93 => next.recreates = !next.recreates,
            _ => {
                next.flaw = Some(dice.one_of(&[
                    Flaw::SetDoesNotParse,
                    Flaw::ConfigDoesNotParse,
                    Flaw::UnknownVersion,
                ]))
            }
        }
        next
    }
}
