//! Kubernetes quantities, such as `512Mi`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// `None` for a form that the resources' schemas refuse.
pub fn bytes(Quantity(text): &Quantity) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let power = ["", "K", "M", "G", "T", "P", "E"]
        .iter()
        .position(|prefix| unit.trim_end_matches('i').to_uppercase() == *prefix)?;
    let scale = if unit == "m" {
        0.001
    } else {
        if unit.ends_with('i') { 1024_f64 } else { 1000.0 }.powi(power as i32)
    };
    Some((number.parse::<f64>().ok()? * scale).round() as u64)
}
