//! Changes to the schema of tables that have rows.

use super::schema::{NAMES, Table};
use super::{Generator, list};
use crate::statement::{Form, Role};

impl Generator {
    pub fn change_indexes(&mut self) {
        let table = self.rng.usize(..self.tables.len());
        if self.chance(35)
            && let Some(index) = self.tables[table].indexes.pop()
        {
            self.note("DROP INDEX");
            // It may have gone with one of its columns.
            let guard = self.pick(&["", "IF EXISTS "]);
            return self.emit_as(Role::Index, Form::Plain, format!("DROP INDEX {guard}{index}"));
        }
        self.create_index(table);
    }

    pub fn alter(&mut self) {
        let number = self.rng.usize(..self.tables.len());
        let mut table = self.tables[number].clone();
        let name = table.name.clone();
        if self.chance(8) {
            let (index, key) = (self.fresh("i"), self.unique_key(&mut table));
            let key =
                list(key.iter().map(|column| format!("{column}{}", self.pick(&["", " DESC"]))));
            self.command("CREATE INDEX", format!("CREATE UNIQUE INDEX {index} ON {name} ({key})"));
        } else {
            let (feature, action) = loop {
                if let Some(action) = self.action(&mut table, number) {
                    break action;
                }
            };
            self.command(feature, format!("ALTER TABLE {name} {action}"));
        }
        self.tables[number] = table;
        self.repeatable.clear();
        self.audit(number);
    }

    fn action(&mut self, table: &mut Table, number: usize) -> Option<(&'static str, String)> {
        let loose = self.pick_where(&table.columns, |column| !column.fixed);
        Some(match self.rng.u32(..11) {
            0 | 1 => {
                let (column, definition) = self.column(false);
                table.columns.push(column);
                ("add column", format!("ADD COLUMN {definition}"))
            }
            2 => {
                let name = loose.filter(|_| table.columns.len() > 3)?.name;
                table.columns.retain(|column| column.name != name);
                table.unique.retain(|key| !key.contains(&name));
                table.indexed.retain(|key| !key.contains(&name));
                ("drop column", format!("DROP COLUMN {name}"))
            }
            3 => {
                let (old, new) = (loose?.name, self.fresh("c"));
                let keys = table.unique.iter_mut().chain(&mut table.indexed).flatten();
                let names = table.columns.iter_mut().map(|column| &mut column.name).chain(keys);
                names.filter(|name| **name == old).for_each(|name| name.clone_from(&new));
                ("rename", format!("RENAME COLUMN {old} TO {new}"))
            }
            4 => {
                table.name = NAMES[number][usize::from(table.name == NAMES[number][0])].to_owned();
                ("rename", format!("RENAME TO {}", table.name))
            }
            5 | 6 => {
                let column = loose?;
                let change = match self.rng.u32(..4) {
                    0 => format!("SET DEFAULT {}", self.value(&column, 5)),
                    1 => "DROP DEFAULT".to_owned(),
                    2 => "SET NOT NULL".to_owned(),
                    _ => "DROP NOT NULL".to_owned(),
                };
                ("alter column", format!("ALTER COLUMN {} {change}", column.name))
            }
            7 => ("add constraint", format!("ADD {}", self.unique_constraint(table))),
            8 => ("add constraint", format!("ADD {}", self.check_constraint(table)?)),
            _ => {
                let guard = self.pick(&["", "IF EXISTS "]);
                ("drop constraint", format!("DROP CONSTRAINT {guard}{}", table.constraints.pop()?))
            }
        })
    }
}
