//! An index is a second table, kept in step by the same transactions.

use quietline::{Options, Result, Table, Transaction};

struct Users {
    /// From id to name and city.
    rows: Table<u64, (String, String)>,
    /// The id is part of the key, since many users share a city.
    by_city: Table<(String, u64), ()>,
}

impl Users {
    fn save(&self, tx: &mut Transaction, id: u64, name: &str, city: &str) -> Result<()> {
        // The lock on the row also guards its entry in the index.
        if let Some((_, old_city)) = tx.get_for_update(&self.rows, &id)? {
            tx.delete(&self.by_city, &(old_city, id))?;
        }
        tx.put(&self.rows, &id, &(name.into(), city.into()))?;
        tx.put(&self.by_city, &(city.into(), id), &())
    }
}

fn main() -> Result<()> {
    let db = Options::new().open_in_memory()?;
    let users = Users { rows: db.table("users")?, by_city: db.table("users by city")? };
    for (id, name, city) in [
        (1, "Ada", "London"),
        (2, "Edsger", "Nuenen"),
        (3, "Alan", "London"),
        (2, "Edsger", "Austin"),
    ] {
        db.transact(|tx| users.save(tx, id, name, city))?;
    }

    // One snapshot covers both tables, so every entry has its row.
    let view = db.read()?;
    for entry in view.prefix(&users.by_city, &("London".to_owned(),)) {
        let ((city, id), ()) = entry?;
        let (name, _) = view.get(&users.rows, &id)?.expect("the index matches the table");
        println!("{name} is in {city}");
    }
    Ok(())
}
