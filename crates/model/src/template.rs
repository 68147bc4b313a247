//! Puts a Job's parameters into a path or an id, as in `ticks/$scheduled_date.csv`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime;
use serde_json::Value;

/// Replaces `$name` and `${name}` with the value as `encode` gives it, `${name:%Y%m%d}` with a date or time in that format,
/// and `$$` with `$`. A Job with no parameters has no placeholders. An error is a message for the user.
pub fn fill_parameters(
    template: &str,
    parameters: &BTreeMap<String, Value>,
    encode: impl Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('$').filter(|_| !parameters.is_empty()) {
        filled += before;
        let (placeholder, length) = match after.strip_prefix('{') {
            Some(inner) => {
                let end = inner.find('}').ok_or_else(|| format!("{template:?} has a ${{ with no }}"))?;
                (&inner[..end], end + "{}".len())
            }
            None => {
                let end =
                    after.find(|next: char| !next.is_alphanumeric() && next != '_').unwrap_or(after.len());
                (&after[..end], end)
            }
        };
        rest = &after[length..];
        if length == 0 {
            filled.push('$');
            rest = rest.strip_prefix('$').unwrap_or(rest);
            continue;
        }
        let value = value_of(placeholder, parameters, &encode);
        filled += &value.map_err(|cause| format!("cannot fill in {template:?}: {cause}"))?;
    }
    Ok(filled + rest)
}

fn value_of(
    placeholder: &str,
    parameters: &BTreeMap<String, Value>,
    encode: impl Fn(&str) -> Result<String, String>,
) -> Result<String, String> {
    let (name, format) =
        placeholder.split_once(':').map_or((placeholder, None), |(name, format)| (name, Some(format)));
    let value = parameters.get(name).ok_or_else(|| {
        format!("the Job has no parameter {name}; write ${{name}} before a letter or _, and $$ for a plain $")
    })?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let Some(format) = format else {
        return encode(&text).map_err(|cause| format!("the value of {name} {cause}"));
    };
    let formatted = match (text.parse::<Timestamp>(), Date::strptime("%F", &text)) {
        (Ok(time), _) => strtime::format(format, time),
        (_, Ok(date)) => strtime::format(format, date),
        _ => return Err(format!("the value of {name} is neither a date nor a time with an offset")),
    };
    formatted.map_err(|cause| format!("the format of {name} is wrong: {cause}"))
}

/// For a value in a path. It stays within one name, so it cannot lead into another folder or stand for a whole one.
pub fn as_path_part(value: &str) -> Result<String, String> {
    match value.contains(['/', '\\']) || value.trim_matches('.').is_empty() {
        true => Err("cannot go in a path, since it is empty, has only dots, or has a / or a \\".into()),
        false => Ok(value.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn fill(template: &str) -> Result<String, String> {
        let values = json!({"day": "2024-03-04", "at": "2024-03-04T06:30:00Z", "n": 7, "up": "..", "deep": "a/b", "no": "", "self": "$n"});
        fill_parameters(template, &from_value(values).unwrap(), as_path_part)
    }

    #[test]
    fn placeholders_are_filled_once() {
        for (template, filled) in [
            ("ticks/$day.csv", "ticks/2024-03-04.csv"),
            ("${n}_${day:%Y/%m%d}-${at:%H}", "7_2024/0304-06"),
            ("$$n costs 5$ $self", "$n costs 5$ $n"),
        ] {
            assert_eq!(fill(template).unwrap(), filled);
        }
        assert_eq!(fill_parameters("$n$$", &[].into(), as_path_part).unwrap(), "$n$$");
    }

    #[test]
    fn a_slip_or_a_value_that_would_leave_its_place_is_refused() {
        for (template, cause) in [
            ("$dya", "no parameter dya"),
            ("$day_1", "no parameter day_1"),
            ("${day", "with no }"),
            ("${n:%Y}", "neither a date"),
            ("${day:%H}", "format of day"),
            ("a/$up", "cannot go in a path"),
            ("$deep", "cannot go in a path"),
            ("a/$no", "cannot go in a path"),
        ] {
            assert!(fill(template).unwrap_err().contains(cause), "{template}");
        }
    }
}
