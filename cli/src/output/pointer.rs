//! Shows the place in a script that an error is about.

use unicode_width::UnicodeWidthStr;

use super::table::escape;

/// Of a long line, this many characters on either side are shown.
const CONTEXT: usize = 34;

/// The line, with a caret under it. `None` if the message names no place in the script.
pub fn point_at(script: &str, message: &str) -> Option<String> {
    let (number, column) = match message.rsplit_once("Line: ") {
        Some((_, place)) => {
            let (line, rest) = place.split_once(", Column: ")?;
            (line.parse().ok()?, rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?)
        }
        None if message.ends_with("found: EOF") => {
            let lines = script.trim_end().lines();
            (lines.clone().count(), lines.last()?.chars().count() + 1)
        }
        None => return None,
    };
    let line: Vec<_> =
        script.lines().nth(usize::checked_sub(number, 1)?)?.replace('\t', " ").chars().collect();
    let (before, after) = line.split_at_checked(usize::checked_sub(column, 1)?)?;
    let (hidden, before) = before.split_at(before.len().saturating_sub(CONTEXT));
    let (after, rest) = after.split_at(after.len().min(CONTEXT));
    let shown = |part: &[char]| escape(&String::from_iter(part), false);
    let dots = |part: &[char]| if part.is_empty() { "" } else { "…" };
    let start = format!("{number:>3} | {}{}", dots(hidden), shown(before));
    Some(format!("{start}{}{}\n{}^", shown(after), dots(rest), " ".repeat(start.width())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caret_stands_under_the_place() {
        let pointed = point_at("SELECT\r\n\t'東京', x\r\n", "no x (Line: 2, Column: 8)");
        assert_eq!(pointed.unwrap(), "  2 |  '東京', x\n               ^");
        assert_eq!(point_at("SELECT (\n", "found: EOF").unwrap(), "  1 | SELECT (\n              ^");
        for message in ["no place", "'Line: 0, Column: 0'", "Line: 1, Column: 99", "Line: 9, Column: 1"] {
            assert_eq!(point_at("SELECT 1", message), None);
        }
    }
}
