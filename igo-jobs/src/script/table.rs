//! Aligned columns of text.

/// Returns a line for the headings and for each row, in which each cell is as wide as the widest of
/// its column. Control characters become spaces, since a cell may hold a user's text.
pub(super) fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut all = vec![headings.map(String::from)];
    all.extend(rows.into_iter().map(|row| row.map(|cell| cell.replace(char::is_control, " "))));
    let mut widths = [0; COLUMNS];
    for row in &all {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut lines = Vec::new();
    for row in &all {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}
