//! The manual's tables of fields and settings have just the keys that are read.

use itertools::Itertools;

use super::settings;
use super::task_file::TaskFields;

/// The names in the first column of the table that has this heading.
fn keys_in<'a>(page: &'a str, heading: &str) -> Vec<&'a str> {
    let rows = page.lines().skip_while(|line| *line != heading).skip(2);
    let cells = rows.map_while(|row| row.split('|').nth(1));
    cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .sorted()
        .collect()
}

#[test]
fn one_table_has_every_task_field() {
    let listed = keys_in(include_str!("../../docs/tasks.md"), "| Field | Meaning |");
    assert_eq!(
        listed,
        TaskFields::keys().into_iter().sorted().collect_vec()
    );
}

#[test]
fn one_table_has_every_setting() {
    let page = include_str!("../../docs/settings.md");
    let listed = keys_in(page, "| Setting | Default | Meaning |");
    assert_eq!(listed, settings::keys().into_iter().sorted().collect_vec());
}
