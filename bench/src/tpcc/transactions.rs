//! The five transactions: their inputs, and their statements, which `statements.sql` has by name.
//!
//! Statements that do not need one another's answers go in one batch. The three that write run at
//! read committed and lock what they change: warehouse, district, then customer or stock in key order.

use anyhow::{Context, Result, ensure};

use super::connection::{Connection, Reply};
use super::random::{Cents, Random};
use super::{DISTRICTS, Sizes};

/// Adds `COMMIT` to a batch of statements that each change one row, and sends it.
fn commit(connection: &mut Connection) -> Result<()> {
    connection.queue("commit", &[])?;
    let replies = connection.send()?;
    ensure!(replies.iter().rev().skip(1).all(|reply| reply.count == 1), "a row was not found");
    Ok(())
}

/// Sends a batch, and returns the replies to its last `N` statements.
fn last<const N: usize>(connection: &mut Connection) -> Result<[Reply; N]> {
    let mut replies = connection.send()?;
    let last = replies.split_off(replies.len().saturating_sub(N));
    last.try_into().ok().context("a statement had no reply")
}

/// 2.4.
pub(super) struct NewOrder {
    w: u32,
    d: u32,
    c: u32,
    lines: Vec<Line>,
    /// Whether the last line names an item that does not exist.
    mistaken: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    supplier: u32,
    item: u32,
    quantity: u32,
}

impl NewOrder {
    pub fn new(random: &mut Random, w: u32, sizes: Sizes) -> Self {
        let line = |random: &mut Random| Line {
            supplier: random.warehouse(w, 0.01),
            item: random.item(),
            quantity: random.within(1..=10),
        };
        let mut lines: Vec<Line> = (0..random.within(5..=15)).map(|_| line(random)).collect();
        lines.sort_unstable();
        let mistaken = random.chance(0.01);
        if let Some(line) = lines.last_mut().filter(|_| mistaken) {
            line.item = sizes.items + 1;
        }
        Self { w, d: random.within(1..=DISTRICTS), c: random.customer(), lines, mistaken }
    }

    /// Returns whether it committed. A mistaken order does the work of its other lines first (2.4.2.3).
    pub fn run(&self, connection: &mut Connection) -> Result<bool> {
        let Self { w, d, c, lines, mistaken } = self;
        connection.queue("begin", &[])?;
        connection.queue("terms", &[w, d, c])?;
        connection.queue("take_order_id", &[w, d])?;
        let take_stock = format!("take_stock_{d:02}");
        for Line { supplier, item, quantity } in lines {
            connection.queue("item", &[item])?;
            connection.queue(&take_stock, &[supplier, item, quantity, &u8::from(supplier != w)])?;
        }
        let replies = connection.send()?;
        let [_, terms, district, found @ ..] = &replies[..] else {
            anyhow::bail!("replies are missing")
        };
        terms.row()?;
        let o = &district.row()?.text(0)?;

        let all_local = u8::from(lines.iter().all(|line| line.supplier == *w));
        connection.queue("add_order", &[w, d, o, c, &lines.len(), &all_local])?;
        connection.queue("add_new_order", &[w, d, o])?;
        for ((line, found), number) in lines.iter().zip(found.chunks(2)).zip(1..) {
            let Line { supplier, item, quantity } = line;
            if found[0].rows.is_empty() {
                ensure!(*mistaken && number == lines.len(), "item {item} was not found");
                connection.queue("rollback", &[])?;
                return connection.send().map(|_| false);
            }
            let stock = found[1].row()?;
            ensure!(
                (10..=100).contains(&stock.get::<i32>(0)?),
                "the stock of {item} is out of range"
            );
            let price = (found[0].row()?.get::<f64>(0)? * 100.0).round() as u32;
            let (amount, info) = (Cents(price * quantity), stock.text(1)?);
            connection
                .queue("add_line", &[w, d, o, &number, item, supplier, quantity, &amount, &info])?;
        }
        ensure!(!mistaken, "an item that does not exist was found");
        commit(connection).map(|()| true)
    }
}

enum Customer {
    Number(u32),
    Name(String),
}

impl Customer {
    fn new(random: &mut Random) -> Self {
        if random.chance(0.6) {
            Self::Name(random.name_to_find())
        } else {
            Self::Number(random.customer())
        }
    }

    /// A name means the middle one, by first name, of those who have it. Looking sends the batch.
    fn find(&self, connection: &mut Connection, w: &u32, d: &u32) -> Result<u32> {
        let name = match self {
            Self::Number(number) => return Ok(*number),
            Self::Name(name) => name,
        };
        connection.queue("customers_by_name", &[w, d, name])?;
        let [Reply { rows, .. }] = last(connection)?;
        ensure!(!rows.is_empty(), "no customer is named {name}");
        rows[(rows.len() - 1) / 2].get(0)
    }
}

/// 2.5.
pub(super) struct Payment {
    w: u32,
    d: u32,
    c_w: u32,
    c_d: u32,
    customer: Customer,
    amount: Cents,
}

impl Payment {
    pub fn new(random: &mut Random, w: u32) -> Self {
        let (d, c_w) = (random.within(1..=DISTRICTS), random.warehouse(w, 0.15));
        let c_d = if c_w == w { d } else { random.within(1..=DISTRICTS) };
        Self {
            w,
            d,
            c_w,
            c_d,
            customer: Customer::new(random),
            amount: Cents(random.within(100..=500_000)),
        }
    }

    pub fn run(&self, connection: &mut Connection) -> Result<()> {
        let Self { w, d, c_w, c_d, customer, amount } = self;
        connection.queue("begin", &[])?;
        let c = &customer.find(connection, c_w, c_d)?;
        connection.queue("pay_warehouse", &[w, amount])?;
        connection.queue("pay_district", &[w, d, amount])?;
        connection.queue("pay_customer", &[c_w, c_d, c, amount])?;
        let [warehouse, district, customer] = last(connection)?;
        if customer.row()?.text(0)? == "BC" {
            let note = format!("{c} {c_d} {c_w} {d} {w} {amount} ");
            connection.queue("note_bad_credit", &[c_w, c_d, c, &note])?;
        }
        let names = format!("{}    {}", warehouse.row()?.text(0)?, district.row()?.text(0)?);
        connection.queue("add_history", &[c_w, c_d, c, w, d, amount, &names])?;
        commit(connection)
    }
}

/// 2.6.
pub(super) struct OrderStatus {
    w: u32,
    d: u32,
    customer: Customer,
}

impl OrderStatus {
    pub fn new(random: &mut Random, w: u32) -> Self {
        Self { w, d: random.within(1..=DISTRICTS), customer: Customer::new(random) }
    }

    pub fn run(&self, connection: &mut Connection) -> Result<()> {
        let Self { w, d, customer } = self;
        connection.queue("begin_snapshot", &[])?;
        let c = &customer.find(connection, w, d)?;
        connection.queue("balance", &[w, d, c])?;
        connection.queue("last_order", &[w, d, c])?;
        let [balance, order] = last(connection)?;
        let order = balance.row().and(order.row())?;
        connection.queue("lines", &[w, d, &order.text(0)?])?;
        connection.queue("commit", &[])?;
        let [lines, _] = last(connection)?;
        ensure!(
            lines.rows.len() == order.get::<usize>(1)?,
            "an order has other lines than it says"
        );
        for line in &lines.rows {
            ensure!(line.is_null(0)? == order.is_null(2)?, "an order is delivered in part");
        }
        Ok(())
    }
}

/// 2.7, run at once and not from a queue.
pub(super) struct Delivery {
    w: u32,
    carrier: u32,
}

impl Delivery {
    pub fn new(random: &mut Random, w: u32) -> Self {
        Self { w, carrier: random.within(1..=10) }
    }

    pub fn run(&self, connection: &mut Connection) -> Result<()> {
        let Self { w, carrier } = self;
        connection.queue("begin", &[])?;
        (1..=DISTRICTS).try_for_each(|d| connection.queue("oldest_new_order", &[w, &d]))?;
        let oldest: [Reply; DISTRICTS as usize] = last(connection)?;
        let mut districts = Vec::new();
        for (reply, d) in oldest.iter().zip(1u32..) {
            // A district with no new order is skipped.
            let Some(row) = reply.rows.first() else { continue };
            let o = &row.text(0)?;
            connection.queue("remove_new_order", &[w, &d, o])?;
            connection.queue("set_carrier", &[w, &d, o, carrier])?;
            connection.queue("deliver_lines", &[w, &d, o])?;
            connection.queue("order_total", &[w, &d, o])?;
            districts.push(d);
        }
        for (d, replies) in districts.iter().zip(connection.send()?.as_chunks().0) {
            let [removed, order, lines, total] = replies;
            let order = order.row()?;
            ensure!(removed.count == 1, "an order was delivered twice");
            ensure!(lines.count == order.get::<u64>(1)?, "an order has other lines than it says");
            connection
                .queue("charge_customer", &[w, d, &order.text(0)?, &total.row()?.text(0)?])?;
        }
        commit(connection)
    }
}

/// 2.8.
pub(super) struct StockLevel {
    w: u32,
    d: u32,
    threshold: u32,
}

impl StockLevel {
    pub fn new(random: &mut Random, w: u32, d: u32) -> Self {
        Self { w, d, threshold: random.within(10..=20) }
    }

    pub fn run(&self, connection: &mut Connection) -> Result<()> {
        let Self { w, d, threshold } = self;
        connection.queue("begin_snapshot", &[])?;
        connection.queue("next_order_id", &[w, d])?;
        let [district] = last(connection)?;
        let next: u32 = district.row()?.get(0)?;
        connection.queue("low_stock", &[w, d, &(next - 20), &next, threshold])?;
        connection.queue("commit", &[])?;
        let [low, _] = last(connection)?;
        let low: u32 = low.row()?.get(0)?;
        ensure!(low <= 20 * 15, "20 orders cannot have {low} items");
        Ok(())
    }
}
