//! Resource quantities such as `500m` and `2Gi`, exact enough to tell more from less.

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The amount that a quantity such as `500m` or `2Gi` stands for.
pub fn parse_quantity(text: &str) -> Option<f64> {
    if let Ok(plain) = text.parse() {
        return Some(plain);
    }
    let (number, suffix) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let decimal = DECIMAL
        .into_iter()
        .zip(-3..)
        .map(|(suffix, power)| (suffix, 1000_f64.powi(power)));
    let binary = BINARY
        .into_iter()
        .zip(1..)
        .map(|(suffix, power)| (suffix, 1024_f64.powi(power)));
    let (_, factor) = decimal.chain(binary).find(|(known, _)| *known == suffix)?;
    Some(number.parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantities_are_read_in_every_notation() {
        let read = ["3", "500m", "2Ki", "1k", "1e3", "1E", "1x"].map(super::parse_quantity);
        assert_eq!(
            read,
            [
                Some(3.0),
                Some(0.5),
                Some(2048.0),
                Some(1e3),
                Some(1e3),
                Some(1e18),
                None
            ]
        );
    }
}
