//! Turns a terminal's screen, with its colours, into an SVG image.

use itertools::Itertools;
use vt100::{Cell, Color};

const CELL_WIDTH: usize = 8;
const CELL_HEIGHT: usize = 17;
const FOREGROUND: &str = "#d4d4d4";
const BACKGROUND: &str = "#1b1d22";
const FIRST_COLOURS: [&str; 8] = [
    "#808080", "#e06c75", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d4d4d4",
];

/// `captured` is lines with escape sequences for their colours.
pub fn of_screen(captured: &str, columns: u16, rows: u16) -> String {
    let mut parser = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
    parser.process(captured.lines().take(rows.into()).join("\r\n").as_bytes());
    let width = usize::from(columns) * CELL_WIDTH;
    let height = usize::from(rows) * CELL_HEIGHT;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" font-size=\"13.3\" \
         font-family=\"Menlo, Consolas, DejaVu Sans Mono, monospace\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"{BACKGROUND}\"/>\n"
    );
    for row in 0..rows {
        let cells =
            (0..columns).filter_map(|column| Some((column, parser.screen().cell(row, column)?)));
        let cells: Vec<_> = cells.collect();
        for same in cells.chunk_by(|(_, a), (_, b)| a.bgcolor() == b.bgcolor()) {
            svg += &background(row, same).unwrap_or_default();
        }
        for same in cells.chunk_by(|(_, a), (_, b)| a.fgcolor() == b.fgcolor()) {
            svg += &text(row, same).unwrap_or_default();
        }
    }
    svg + "</svg>\n"
}

fn background(row: u16, cells: &[(u16, &Cell)]) -> Option<String> {
    let (column, first) = cells.first()?;
    let fill = colour(first.bgcolor())?;
    let x = usize::from(*column) * CELL_WIDTH;
    let y = usize::from(row) * CELL_HEIGHT;
    let width = cells.len() * CELL_WIDTH;
    Some(format!(
        "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{CELL_HEIGHT}\" fill=\"{fill}\"/>\n"
    ))
}

fn text(row: u16, cells: &[(u16, &Cell)]) -> Option<String> {
    let is_blank = |cell: &Cell| cell.contents().trim().is_empty();
    let start = cells.iter().position(|(_, cell)| !is_blank(cell))?;
    let end = cells.iter().rposition(|(_, cell)| !is_blank(cell))?;
    let shown = &cells[start..=end];
    let (column, first) = shown[0];
    let fill = colour(first.fgcolor()).unwrap_or(FOREGROUND.into());
    let x = usize::from(column) * CELL_WIDTH;
    let y = usize::from(row) * CELL_HEIGHT + 13;
    let width = shown.len() * CELL_WIDTH;
    // SVG would fold ordinary spaces into one.
    let characters = shown
        .iter()
        .map(|(_, cell)| {
            if is_blank(cell) {
                "\u{a0}"
            } else {
                cell.contents()
            }
        })
        .join("");
    let escaped = characters.replace('&', "&amp;").replace('<', "&lt;");
    Some(format!(
        "<text x=\"{x}\" y=\"{y}\" textLength=\"{width}\" fill=\"{fill}\">{escaped}</text>\n"
    ))
}

fn colour(colour: Color) -> Option<String> {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match colour {
        Color::Default => return None,
        Color::Idx(index @ ..16) => return Some(FIRST_COLOURS[usize::from(index % 8)].into()),
        Color::Idx(grey @ 232..) => [8 + 10 * (grey - 232); 3],
        Color::Idx(index) => [36, 6, 1].map(|place| level((index - 16) / place % 6)),
        Color::Rgb(red, green, blue) => [red, green, blue],
    };
    Some(format!("#{red:02x}{green:02x}{blue:02x}"))
}
