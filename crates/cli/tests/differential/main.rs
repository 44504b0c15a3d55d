//! Random schemas, data, queries and updates, on PostgreSQL and on the real binary side by side.
//!
//! A seed decides a whole script. Each statement goes to PostgreSQL, to a server with the script's
//! indexes and to one without, and all must give the same columns, rows, tag and SQLSTATE.
//! [`generate`] explains why a script has only one right outcome.
//!
//! `QUIETLINE_TEST_POSTGRES` is the URL of a PostgreSQL 18 that asks for no password, with the
//! builtin `C.UTF-8` locale. `QUIETLINE_TEST_SCALE` multiplies the number of scripts.
//! `QUIETLINE_SEED=n` replays one, and `QUIETLINE_SEED=a..b` runs a range.

#[path = "../common/mod.rs"]
mod common;
mod generate;
mod reduce;
mod rig;
mod statement;
mod tally;
mod wire;

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::rig::{Rig, Subjects};
use crate::statement::Role;
use crate::tally::Tally;

/// The scripts of a run at scale 1.
const SCRIPTS: u64 = 32;

/// The time that a run may spend on making its reproductions small.
const REDUCING: Duration = Duration::from_secs(15);

/// The reproductions that are printed of one unexpected error, and of one kind of wrong answer,
/// which can have many causes.
const EXAMPLES_OF_AN_ERROR: usize = 2;
const EXAMPLES_OF_AN_ANSWER: usize = 12;

#[test]
#[ignore = "needs QUIETLINE_TEST_POSTGRES"]
fn random_statements_give_the_answers_they_give_on_postgresql() {
    run(Subjects::Quietline);
}

/// A difference here is a fault of the generator: a statement whose answer depends on its plan.
#[test]
#[ignore = "needs QUIETLINE_TEST_POSTGRES"]
fn the_answers_do_not_depend_on_the_plan() {
    run(Subjects::Postgres);
}

fn seeds() -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("a whole number");
    match env::var("QUIETLINE_SEED") {
        Ok(seeds) => match seeds.split_once("..") {
            Some((first, end)) => number(first)..number(end),
            None => number(&seeds)..number(&seeds) + 1,
        },
        Err(_) => 0..SCRIPTS * env::var("QUIETLINE_TEST_SCALE").map_or(1, |scale| number(&scale)),
    }
}

fn run(subjects: Subjects) {
    let mut rig = Rig::new(subjects);
    let mut tally = Tally::default();
    let mut found = BTreeMap::<String, usize>::new();
    let mut allowance = REDUCING;
    for seed in seeds() {
        let script = generate::script(seed);
        let mut differences = Vec::new();
        rig.reset();
        for (at, statement) in script.iter().enumerate() {
            match rig.compare(statement) {
                Ok(agreement) => tally.record(statement, &agreement),
                Err(difference) => {
                    let harmless = matches!(statement.role, Role::Read | Role::Index);
                    let diverged = !harmless || difference.found.is_lost();
                    differences.push((at, difference));
                    if diverged {
                        break;
                    }
                }
            }
        }
        for (at, difference) in differences {
            let alike = found.entry(difference.summary.clone()).or_default();
            *alike += 1;
            let is_error = difference.found.error.is_some();
            if *alike <= if is_error { EXAMPLES_OF_AN_ERROR } else { EXAMPLES_OF_AN_ANSWER } {
                let start = Instant::now();
                let report =
                    reduce::report(&mut rig, &script[..=at], difference, start + allowance);
                allowance = allowance.saturating_sub(start.elapsed());
                println!("-- QUIETLINE_SEED={seed}, statement {at}: {report}");
            }
        }
    }
    println!("{tally}");
    assert!(found.is_empty(), "differences, and how often: {found:#?}");
    if seeds().count() as u64 >= SCRIPTS {
        tally.check();
    }
}
