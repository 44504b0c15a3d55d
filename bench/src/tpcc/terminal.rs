//! One client: the mix of transactions, and its counts.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::connection::{Connection, Refusal};
use super::random::Random;
use super::transactions::{Delivery, NewOrder, OrderStatus, Payment, StockLevel};
use super::{DISTRICTS, Sizes};
use crate::process;

#[derive(Clone, Copy)]
enum Card {
    NewOrder,
    Payment,
    OrderStatus,
    Delivery,
    StockLevel,
}

/// A terminal deals its transactions from a shuffled deck (5.2.4.2).
const DECK: [(Card, usize); 5] = [
    (Card::NewOrder, 45),
    (Card::Payment, 43),
    (Card::OrderStatus, 4),
    (Card::Delivery, 4),
    (Card::StockLevel, 4),
];

#[derive(Default)]
pub(super) struct Counts {
    pub transactions: u64,
    pub retries: u64,
    pub payments: u64,
    /// The New-Orders committed in each tenth of the run, and after its end.
    pub by_tenth: [u64; 11],
    /// Of a sample of them, in nanoseconds.
    pub latencies: Vec<u64>,
}

impl Counts {
    pub fn new_orders(&self) -> u64 {
        self.by_tenth.iter().sum()
    }

    pub fn add(&mut self, other: Self) {
        self.transactions += other.transactions;
        self.retries += other.retries;
        self.payments += other.payments;
        self.by_tenth.iter_mut().zip(other.by_tenth).for_each(|(sum, count)| *sum += count);
        self.latencies.extend(other.latencies);
    }
}

pub(super) struct Terminal {
    connection: Connection,
    random: Random,
    sizes: Sizes,
    warehouse: u32,
    /// The one whose stock it watches.
    district: u32,
    counts: Counts,
}

impl Terminal {
    /// Terminals are spread evenly over the warehouses, by their numbers.
    pub fn new(mut connection: Connection, sizes: Sizes, number: u32, seed: u64) -> Result<Self> {
        for statement in include_str!("statements.sql").split("\n\n") {
            let copies = if statement.contains(":district") { DISTRICTS } else { 1 };
            for district in 1..=copies {
                let statement = statement.replace(":district", &format!("{district:02}"));
                let (name, sql) = statement.split_once('\n').context("a statement has no name")?;
                connection.prepare(name.trim_start_matches("-- "), sql)?;
            }
        }
        Ok(Self {
            connection,
            random: Random::new(seed, sizes),
            sizes,
            warehouse: number % sizes.warehouses + 1,
            district: number / sizes.warehouses % DISTRICTS + 1,
            counts: Counts::default(),
        })
    }

    pub fn work(&mut self, duration: Duration, timed_share: f64) -> Result<Counts> {
        let mut deck: Vec<Card> =
            DECK.iter().flat_map(|(card, count)| vec![*card; *count]).collect();
        let start = Instant::now();
        loop {
            self.random.shuffle(&mut deck);
            for card in &deck {
                process::check_interrupt()?;
                let began = start.elapsed();
                if began >= duration {
                    return Ok(std::mem::take(&mut self.counts));
                }
                self.counts.transactions += 1;
                if self.play(*card)? {
                    let ended = start.elapsed();
                    self.counts.by_tenth
                        [((ended.div_duration_f64(duration) * 10.0) as usize).min(10)] += 1;
                    if self.random.chance(timed_share) {
                        self.counts.latencies.push((ended - began).as_nanos() as u64);
                    }
                }
            }
        }
    }

    pub fn hang_up(&self) {
        self.connection.hang_up();
    }

    /// Returns whether it committed a New-Order.
    fn play(&mut self, card: Card) -> Result<bool> {
        let (random, w) = (&mut self.random, self.warehouse);
        match card {
            Card::NewOrder => {
                let order = NewOrder::new(random, w, self.sizes);
                return self.persist(|connection| order.run(connection)).context("New-Order");
            }
            Card::Payment => {
                let payment = Payment::new(random, w);
                self.persist(|connection| payment.run(connection)).context("Payment")?;
                self.counts.payments += 1;
            }
            Card::OrderStatus => {
                let status = OrderStatus::new(random, w);
                self.persist(|connection| status.run(connection)).context("Order-Status")?;
            }
            Card::Delivery => {
                let delivery = Delivery::new(random, w);
                self.persist(|connection| delivery.run(connection)).context("Delivery")?;
            }
            Card::StockLevel => {
                let level = StockLevel::new(random, w, self.district);
                self.persist(|connection| level.run(connection)).context("Stock-Level")?;
            }
        }
        Ok(false)
    }

    /// Runs a transaction, and again with the same input for as long as it meets conflicts.
    fn persist<T>(&mut self, run: impl Fn(&mut Connection) -> Result<T>) -> Result<T> {
        loop {
            match run(&mut self.connection) {
                Err(error) if error.downcast_ref().is_some_and(Refusal::is_conflict) => {
                    self.counts.retries += 1;
                    self.connection.run("ROLLBACK")?;
                }
                outcome => return outcome,
            }
        }
    }
}
