//! The experiments: which variants run, over which axes.

pub(crate) mod latches;
mod page_table;
mod select;

use crate::options::{Experiment, Options};
use crate::panel::Panel;

/// The plots of an experiment on `cpus` hardware threads.
pub(crate) fn panels(experiment: Experiment, options: &Options, cpus: usize) -> Vec<Panel> {
    match experiment {
        Experiment::Padding => select::padding(options),
        Experiment::SharedMode => select::shared_mode(options),
        Experiment::Alignment => select::alignment(options),
        Experiment::Snapshots => select::snapshots(options, cpus),
        Experiment::PageTable => page_table::panels(options, cpus),
        Experiment::Latches => Vec::new(),
    }
}
