//! Random keys, drawn beforehand: a Zipfian draw would cost a good part of a get.

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

use crate::options::Distribution;

/// YCSB's skew.
const ZIPF_EXPONENT: f64 = 0.99;

/// With this many draws for each row, uniform keys cover 98% of the table.
const DRAWS_PER_ROW: usize = 4;

/// A thread takes this many keys in a row and then jumps, so that no two fall into step.
const BATCH: usize = 256;

pub(super) struct Keys(Vec<u32>);

impl Keys {
    pub fn new(distribution: Distribution, rows: u32) -> Self {
        let mut rng = SmallRng::seed_from_u64(1);
        let draws = 0..rows as usize * DRAWS_PER_ROW;
        Self(match distribution {
            Distribution::Uniform => draws.map(|_| rng.random_range(0..rows)).collect(),
            Distribution::Zipfian => {
                let mut by_rank: Vec<u32> = (0..rows).collect();
                by_rank.shuffle(&mut rng);
                let ranks = Zipf::new(f64::from(rows), ZIPF_EXPONENT).expect("there are rows");
                draws.map(|_| by_rank[rng.sample(ranks) as usize - 1]).collect()
            }
        })
    }

    /// Keys without end.
    pub fn stream(&self, seed: u64) -> impl Iterator<Item = u64> {
        let mut rng = SmallRng::seed_from_u64(seed);
        let batches = std::iter::repeat_with(move || {
            &self.0[rng.random_range(0..self.0.len() - BATCH)..][..BATCH]
        });
        batches.flatten().map(|key| u64::from(*key))
    }
}
