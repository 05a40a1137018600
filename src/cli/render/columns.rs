//! Text in aligned columns.

use console::{Alignment, measure_text_width, pad_str};
use unicode_width::UnicodeWidthStr;

use crate::model::text::{one_line, pad};

pub const WIDEST_NAME: usize = 32;
/// Measuring every name for every line would make a large run slow.
const NAMES_MEASURED: usize = 200;

/// Lines of aligned cells. A column that is empty throughout takes no room.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let column_count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; column_count];
    for row in rows {
        for (cell, width) in row.iter().zip(&mut widths) {
            *width = measure_text_width(cell).max(*width);
        }
    }
    rows.iter().map(|row| table_line(row, &widths)).collect()
}

fn table_line(row: &[String], widths: &[usize]) -> String {
    let mut cells = Vec::new();
    for (cell, &width) in row.iter().zip(widths) {
        if width > 0 {
            cells.push(pad_str(cell, width, Alignment::Left, None));
        }
    }
    cells.join("  ").trim_end().to_owned()
}

/// Pads a cell to the widest of `cells`, for lines that are printed one at a time.
pub fn pad_like<'a>(cell: &str, cells: impl Iterator<Item = &'a str>) -> String {
    let widths = cells.take(NAMES_MEASURED).map(UnicodeWidthStr::width);
    let widest = widths.max().unwrap_or(0).max(cell.width());
    pad(&one_line(cell, WIDEST_NAME), widest.min(WIDEST_NAME))
}
