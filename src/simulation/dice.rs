//! SplitMix64. It is our own so that a seed means the same history after any library's upgrade.

pub struct Dice(pub u64);

impl Dice {
    /// From `low` to `high`, both included.
    pub fn between(&mut self, low: u32, high: u32) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut z = self.0;
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        low + ((z ^ (z >> 31)) % u64::from(high - low + 1)) as u32
    }

    /// Dice whose throws do not depend on how often these are thrown later.
    pub fn another(&mut self) -> Self {
        Self(u64::from(self.between(1, u32::MAX)) << 32)
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.between(1, 100) <= percent
    }

    pub fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.between(1, choices.len() as u32) as usize - 1].clone()
    }

    pub fn any<T: Clone>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.into_iter().collect();
        (!choices.is_empty()).then(|| self.one_of(&choices))
    }
}
