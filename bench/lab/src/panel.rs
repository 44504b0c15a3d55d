//! One plot's worth of an experiment.

use anyhow::Result;

use crate::options::Options;
use crate::workload::Workload;

pub(crate) struct Panel {
    /// The stem of its plot's file name.
    pub name: String,
    pub title: String,
    pub axis: Axis,
    /// The product's own code comes last.
    pub variants: Vec<Variant>,
    pub ratios: Vec<Ratio>,
}

pub(crate) struct Axis {
    /// What the points' values count, in the plural.
    pub unit: &'static str,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub value: usize,
    pub threads: usize,
}

type Build = dyn Fn(usize) -> Result<Box<dyn Workload>>;

pub(crate) struct Variant {
    pub name: String,
    /// Makes the workload for a point's value.
    pub build: Box<Build>,
    /// Whether the tracer can see its writes: they all go through the shim.
    #[cfg_attr(not(feature = "trace"), allow(dead_code, reason = "the twin reads it"))]
    pub traceable: bool,
}

/// A row that divides one variant's rate by the best of some others'.
pub(crate) struct Ratio {
    pub name: &'static str,
    pub subject: usize,
    pub rivals: Vec<usize>,
}

impl Panel {
    pub fn new(name: &str, title: &str, axis: Axis, variants: Vec<Variant>) -> Panel {
        Panel { name: name.to_owned(), title: title.to_owned(), axis, variants, ratios: Vec::new() }
    }

    /// Adds a row for the last variant whose name starts with `subject`, if there is one, against
    /// those before it whose names hold one of `words`.
    pub fn against(mut self, name: &'static str, subject: &str, words: &[&str]) -> Panel {
        let subject = self.variants.iter().rposition(|variant| variant.name.starts_with(subject));
        let Some(subject) = subject else { return self };
        let chosen = |&index: &usize| words.iter().any(|w| self.variants[index].name.contains(w));
        let rivals = (0..subject).filter(chosen).collect();
        self.ratios.push(Ratio { name, subject, rivals });
        self
    }

    /// Names one variant at one point, in errors and between the twins.
    pub fn case(&self, variant: &Variant, point: Point) -> String {
        let Point { value, threads } = point;
        format!("{}: {}, at {value} {} on {threads}", self.name, variant.name, self.axis.unit)
    }
}

impl Axis {
    pub fn threads(options: &Options) -> Axis {
        let counts = options.threads_or(&[1, 2, 4, 8, 16, 32, 64, 128]).into_iter();
        let points = counts.map(|threads| Point { value: threads, threads }).collect();
        Axis { unit: "threads", points }
    }

    pub fn of(unit: &'static str, values: &[usize], threads: usize) -> Axis {
        Axis { unit, points: values.iter().map(|&value| Point { value, threads }).collect() }
    }
}

impl Variant {
    pub fn new<W: Workload + 'static>(
        name: impl Into<String>,
        build: impl Fn(usize) -> Result<W> + 'static,
    ) -> Variant {
        let build = Box::new(move |value| Ok(Box::new(build(value)?) as Box<dyn Workload>));
        Variant { name: name.into(), build, traceable: true }
    }
}
