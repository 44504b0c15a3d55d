//! A plot's vertical axis.

/// Rates further apart than this get a logarithmic axis.
const WIDEST_LINEAR: f64 = 12.0;
const MOST_STEPS: f64 = 8.0;

pub(super) struct Scale {
    pub logarithmic: bool,
    /// At least two round numbers, from the axis's foot to its head.
    pub ticks: Vec<f64>,
}

impl Scale {
    pub fn covering(rates: impl Iterator<Item = f64> + Clone) -> Scale {
        let least = rates.clone().fold(f64::MAX, f64::min).max(1.0);
        let most = rates.fold(1.0, f64::max);
        let round = || (0..18).flat_map(|power| [1.0, 2.0, 5.0].map(|m| m * 10f64.powi(power)));
        if most > WIDEST_LINEAR * least {
            let foot = round().rfind(|&tick| tick <= least).unwrap_or(least);
            let head = round().find(|&tick| tick >= most).unwrap_or(most);
            let ticks = round().filter(|tick| (foot..=head).contains(tick)).collect();
            return Scale { logarithmic: true, ticks };
        }
        let step = round().find(|step| step * MOST_STEPS >= most).unwrap_or(most);
        let ticks = (0..=(most / step).ceil() as u32).map(|n| f64::from(n) * step).collect();
        Scale { logarithmic: false, ticks }
    }

    /// From zero at the foot to one at the head.
    pub fn height(&self, rate: f64) -> f64 {
        let (foot, head) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        if self.logarithmic { (rate.max(foot) / foot).log(head / foot) } else { rate / head }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_has_round_ticks_around_its_rates() {
        let near = Scale::covering([9e6, 23e6].into_iter());
        assert_eq!(near.ticks, [0.0, 5e6, 10e6, 15e6, 20e6, 25e6]);
        assert_eq!(near.height(5e6), 0.2);
        let far = Scale::covering([30.0, 700.0].into_iter());
        assert_eq!(far.ticks, [20.0, 50.0, 100.0, 200.0, 500.0, 1000.0]);
        assert_eq!([0.0, 1000.0].map(|rate| far.height(rate)), [0.0, 1.0]);
        assert_eq!(Scale::covering([0.0].into_iter()).ticks, [0.0, 1.0]);
    }
}
