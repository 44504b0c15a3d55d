//! The specification's random values (2.1.6, 4.3.2).

use std::fmt;
use std::ops::RangeInclusive;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::Sizes;

const SYLLABLES: [&str; 10] =
    ["BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"];
const ALPHANUMERIC: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

// NURand's constants. Those for last names must be 65 to 119 apart, but not 96 or 112 (2.1.6.1).
const C_NAME_AT_LOAD: u32 = 41;
const C_NAME_IN_RUNS: u32 = 124;
const C_CUSTOMER: u32 = 613;
const C_ITEM: u32 = 4519;

/// An amount of money.
#[derive(Clone, Copy)]
pub(super) struct Cents(pub u32);

impl fmt::Display for Cents {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

pub(super) fn last_name(number: u32) -> String {
    [100, 10, 1].map(|place| SYLLABLES[(number / place % 10) as usize]).concat()
}

pub(super) struct Random {
    rng: SmallRng,
    sizes: Sizes,
}

impl Random {
    pub fn new(seed: u64, sizes: Sizes) -> Self {
        Self { rng: SmallRng::seed_from_u64(seed), sizes }
    }

    pub fn within(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.rng.random_range(range)
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.rng.random_bool(share)
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.rng);
    }

    /// NURand.
    fn skewed(&mut self, mask: u32, constant: u32, range: RangeInclusive<u32>) -> u32 {
        let (low, count) = (*range.start(), range.end() - range.start() + 1);
        ((self.within(0..=mask) | self.within(range)) + constant) % count + low
    }

    pub fn item(&mut self) -> u32 {
        self.skewed(8191, C_ITEM, 1..=self.sizes.items)
    }

    pub fn customer(&mut self) -> u32 {
        self.skewed(1023, C_CUSTOMER, 1..=self.sizes.customers)
    }

    pub fn name_to_load(&mut self) -> String {
        last_name(self.skewed(255, C_NAME_AT_LOAD, 0..=self.sizes.names() - 1))
    }

    pub fn name_to_find(&mut self) -> String {
        last_name(self.skewed(255, C_NAME_IN_RUNS, 0..=self.sizes.names() - 1))
    }

    /// In this share of cases another warehouse than `home`, if there is one.
    pub fn warehouse(&mut self, home: u32, remote_share: f64) -> u32 {
        let warehouses = self.sizes.warehouses;
        if warehouses == 1 || !self.chance(remote_share) {
            return home;
        }
        (home - 1 + self.within(1..=warehouses - 1)) % warehouses + 1
    }

    fn string(&mut self, alphabet: &[u8], lengths: RangeInclusive<u32>) -> String {
        let length = self.within(lengths);
        (0..length).map(|_| char::from(alphabet[self.rng.random_range(..alphabet.len())])).collect()
    }

    pub fn text(&mut self, lengths: RangeInclusive<u32>) -> String {
        self.string(ALPHANUMERIC, lengths)
    }

    pub fn digits(&mut self, length: u32) -> String {
        self.string(&ALPHANUMERIC[52..], length..=length)
    }

    /// Two streets, a city, a state and a zip code, as columns of `COPY`.
    pub fn address(&mut self) -> String {
        let [first, second, city] = [(); 3].map(|()| self.text(10..=20));
        let state = self.string(&ALPHANUMERIC[26..52], 2..=2);
        format!("{first}|{second}|{city}|{state}|{}11111", self.digits(4))
    }

    /// The description of an item or its stock. A tenth say that it is original.
    pub fn description(&mut self) -> String {
        let mut text = self.text(26..=50);
        if self.chance(0.1) {
            let at = self.rng.random_range(..=text.len() - 8);
            text.replace_range(at..at + 8, "ORIGINAL");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZES: Sizes = Sizes { warehouses: 4, items: 100_000, customers: 3000 };

    #[test]
    fn a_last_name_has_a_syllable_for_each_digit() {
        assert_eq!([371, 40].map(last_name), ["PRICALLYOUGHT", "BARPRESBAR"]);
    }

    #[test]
    fn a_fifth_of_the_items_get_most_of_the_orders() {
        let (mut random, mut orders) = (Random::new(1, SIZES), vec![0; 100_000]);
        (0..500_000).for_each(|_| orders[random.item() as usize - 1] += 1);
        orders.sort_unstable();
        assert!(orders[80_000..].iter().sum::<u32>() > 400_000);
    }

    #[test]
    fn a_remote_warehouse_is_any_but_the_home() {
        let mut random = Random::new(1, SIZES);
        let mut chosen: Vec<_> = (0..100).map(|_| random.warehouse(3, 1.0)).collect();
        chosen.sort_unstable();
        chosen.dedup();
        assert_eq!(chosen, [1, 2, 4]);
    }
}
