//! Many threads move money at once, and a reader always finds the total unchanged.

use quietline::{Options, Result};

const ACCOUNTS: u64 = 100;

fn main() -> Result<()> {
    let db = Options::new().open_in_memory()?;
    let balances = db.table::<u64, i64>("balances")?;
    db.transact(|tx| (0..ACCOUNTS).try_for_each(|account| tx.put(&balances, &account, &1000)))?;

    // Two transfers in opposite directions can deadlock; `transact` then runs one of them again.
    let transfer = |from: u64, to: u64, amount: i64| {
        db.transact(|tx| {
            let available = tx.get_for_update(&balances, &from)?.unwrap_or(0);
            if available >= amount {
                tx.put(&balances, &from, &(available - amount))?;
                let received = tx.get_for_update(&balances, &to)?.unwrap_or(0);
                tx.put(&balances, &to, &(received + amount))?;
            }
            Ok(())
        })
    };
    let total = || {
        db.read()?
            .range(&balances, ..)
            .map(|row| row.map(|(_, balance)| balance))
            .sum::<Result<i64>>()
    };

    std::thread::scope(|scope| {
        let teller = |step: u64| {
            scope.spawn(move || {
                (0..1000).try_for_each(|n| transfer(n % ACCOUNTS, n * step % ACCOUNTS, 25))
            })
        };
        let tellers: Vec<_> = (2..10).map(teller).collect();
        assert_eq!(total()?, 100_000);
        tellers.into_iter().try_for_each(|teller| teller.join().expect("a teller does not panic"))
    })?;
    println!("after 8,000 transfers the total is {}", total()?);
    Ok(())
}
