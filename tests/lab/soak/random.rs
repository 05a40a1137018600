//! Seeded random numbers (SplitMix64). A seed means the same on every machine and with every release of every crate.

use std::ops::RangeInclusive;

pub struct Random(pub u64);

impl Random {
    pub fn in_range(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        let number = ((mixed ^ (mixed >> 31)) >> 32) as usize;
        range.start() + number % (range.end() - range.start() + 1)
    }

    /// True in `chance` of 100 calls.
    pub fn percent(&mut self, chance: usize) -> bool {
        self.in_range(1..=100) <= chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.in_range(0..=choices.len() - 1)]
    }
}
