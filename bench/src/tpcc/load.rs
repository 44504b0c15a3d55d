//! The first rows of the tables (4.3.3.1). Every server gets the same ones.

use anyhow::Result;

use super::connection::Connection;
use super::random::{Cents, Random, last_name};
use super::{DISTRICTS, Sizes};

const NULL: &str = "\\N";

pub(super) fn load(connection: &mut Connection, sizes: Sizes) -> Result<()> {
    let now = connection.run("SELECT LOCALTIMESTAMP")?[0].row()?.text(0)?.to_owned();
    connection.run("BEGIN")?;
    connection.run(include_str!("schema.sql"))?;
    let mut loader = Loader { connection, random: Random::new(0, sizes), sizes, now };
    loader.warehouses()?;
    loader.items()?;
    loader.customers()?;
    loader.orders()?;
    for sql in ["COMMIT", include_str!("constraints.sql"), "VACUUM ANALYZE", "CHECKPOINT"] {
        connection.run(sql)?;
    }
    Ok(())
}

struct Loader<'a> {
    connection: &'a mut Connection,
    random: Random,
    sizes: Sizes,
    now: String,
}

/// The numbers from 1 to `count` under each warehouse.
fn per_warehouse(sizes: Sizes, count: u32) -> impl Iterator<Item = (u32, u32)> {
    (1..=sizes.warehouses).flat_map(move |w| (1..=count).map(move |id| (w, id)))
}

/// The keys of the customers, which are also those of the orders.
fn per_district(sizes: Sizes) -> impl Iterator<Item = (u32, u32, u32)> {
    per_warehouse(sizes, DISTRICTS)
        .flat_map(move |(w, d)| (1..=sizes.customers).map(move |id| (w, d, id)))
}

impl Loader<'_> {
    fn warehouses(&mut self) -> Result<()> {
        let Self { connection, random, sizes, .. } = self;
        let mut place = || {
            format!("{}|{}|0.{:04}", random.text(6..=10), random.address(), random.within(0..=2000))
        };
        let taken = sizes.customers * 10;
        connection.copy("warehouse", |row| {
            (1..=sizes.warehouses)
                .try_for_each(|w| row(format_args!("{w}|{}|{}", place(), taken * DISTRICTS)))
        })?;
        connection.copy("district", |row| {
            per_warehouse(*sizes, DISTRICTS).try_for_each(|(w, d)| {
                row(format_args!("{w}|{d}|{}|{taken}|{}", place(), sizes.customers + 1))
            })
        })
    }

    fn items(&mut self) -> Result<()> {
        let Self { connection, random, sizes, .. } = self;
        connection.copy("item", |row| {
            (1..=sizes.items).try_for_each(|i| {
                let (image, name) = (random.within(1..=10_000), random.text(14..=24));
                let price = Cents(random.within(100..=10_000));
                row(format_args!("{i}|{image}|{name}|{price}|{}", random.description()))
            })
        })?;
        connection.copy("stock", |row| {
            per_warehouse(*sizes, sizes.items).try_for_each(|(w, i)| {
                let quantity = random.within(10..=100);
                let districts = [(); DISTRICTS as usize].map(|()| random.text(24..=24)).join("|");
                row(format_args!("{w}|{i}|{quantity}|{districts}|0|0|0|{}", random.description()))
            })
        })
    }

    fn customers(&mut self) -> Result<()> {
        let Self { connection, random, sizes, now } = self;
        connection.copy("customer", |row| {
            per_district(*sizes).try_for_each(|(w, d, c)| {
                let last =
                    if c <= sizes.names() { last_name(c - 1) } else { random.name_to_load() };
                let (first, address, phone) =
                    (random.text(8..=16), random.address(), random.digits(16));
                let credit = if random.chance(0.1) { "BC" } else { "GC" };
                let (discount, data) = (random.within(0..=5000), random.text(300..=500));
                row(format_args!(
                    "{w}|{d}|{c}|{first}|OE|{last}|{address}|{phone}|{now}|{credit}|50000|\
                     0.{discount:04}|-10|10|1|0|{data}"
                ))
            })
        })?;
        connection.copy("history", |row| {
            per_district(*sizes).try_for_each(|(w, d, c)| {
                row(format_args!("{w}|{d}|{c}|{w}|{d}|{now}|10|{}", random.text(12..=24)))
            })
        })
    }

    fn orders(&mut self) -> Result<()> {
        let Self { connection, random, sizes, now } = self;
        let lengths: Vec<u32> = per_district(*sizes).map(|_| random.within(5..=15)).collect();
        let is_new = |order: u32| order > sizes.delivered();
        let mut buyers: Vec<u32> = (1..=sizes.customers).collect();
        connection.copy("orders", |row| {
            per_district(*sizes).zip(&lengths).try_for_each(|((w, d, o), lines)| {
                if o == 1 {
                    random.shuffle(&mut buyers);
                }
                let carrier =
                    if is_new(o) { NULL.to_owned() } else { random.within(1..=10).to_string() };
                row(format_args!(
                    "{w}|{d}|{o}|{}|{now}|{carrier}|{lines}|1",
                    buyers[o as usize - 1]
                ))
            })
        })?;
        connection.copy("new_order", |row| {
            let mut new = per_district(*sizes).filter(|(_, _, o)| is_new(*o));
            new.try_for_each(|(w, d, o)| row(format_args!("{w}|{d}|{o}")))
        })?;
        connection.copy("order_line", |row| {
            for ((w, d, o), lines) in per_district(*sizes).zip(&lengths) {
                for line in 1..=*lines {
                    let (item, info) = (random.within(1..=sizes.items), random.text(24..=24));
                    let (delivered, amount) = match is_new(o) {
                        true => (NULL, Cents(random.within(1..=999_999))),
                        false => (now.as_str(), Cents(0)),
                    };
                    row(format_args!(
                        "{w}|{d}|{o}|{line}|{item}|{w}|{delivered}|5|{amount}|{info}"
                    ))?;
                }
            }
            Ok(())
        })
    }
}
