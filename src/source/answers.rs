//! History's earlier answers. Each holds for the tip at which it was given, so a later walk that
//! comes to that tip ends there. After a force-push no walk comes to it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::Oid;

use crate::release::{Recalled, Wanted};

/// An answer that nobody has asked for during this many tips is forgotten.
const PATIENCE: u64 = 64;

pub type Answers = BTreeMap<Wanted, Recalled>;

/// Its clones share what they know.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    answers: BTreeMap<Wanted, Remembered>,
    tip: Option<Oid>,
    /// Counts tips.
    clock: u64,
}

#[derive(Clone)]
pub struct Remembered {
    pub tip: Oid,
    pub answer: Recalled,
    asked: u64,
}

impl Memory {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, wanted: &Wanted) -> Option<Remembered> {
        self.lock().answers.get(wanted).cloned()
    }

    pub fn keep(&self, tip: Oid, answers: &Answers) {
        let mut known = self.lock();
        let asked = known.clock + u64::from(known.tip.replace(tip) != Some(tip));
        known.clock = asked;
        for (wanted, answer) in answers {
            // A shallow clone may be deepened, and a pinned commit may yet be merged.
            let is_final = match answer {
                Recalled::Found(_) | Recalled::Unknown => true,
                Recalled::Failed(_) => wanted.commit.is_none(),
                Recalled::Shallow => false,
            };
            if is_final {
                let answer = answer.clone();
                let remembered = Remembered { tip, answer, asked };
                known.answers.insert(wanted.clone(), remembered);
            }
        }
        known.answers.retain(|_, old| old.asked + PATIENCE > asked);
    }
}
