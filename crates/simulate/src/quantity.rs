//! Quantities in the form in which the server stores them. Two spellings restart a StatefulSet unless they have one form.

use serde_json::Value;

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const NANOS: i128 = 1_000_000_000;

/// What an amount is rounded up to.
#[derive(Clone, Copy)]
pub enum Precision {
    Nano = 1,
    /// In a list of resources.
    Milli = 1_000_000,
}

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

pub fn canonical(given: &Value, precision: Precision) -> Result<Value, String> {
    let text = given
        .as_str()
        .map_or_else(|| given.to_string(), |text| text.trim().into());
    let sign = if text.starts_with('-') { "-" } else { "" };
    let (nanos, notation) = parse(text.strip_prefix(['-', '+']).unwrap_or(&text))
        .ok_or_else(|| format!("{text:?} is not a quantity such as 500m, 1G or 1Gi"))?;
    let step = precision as i128;
    Ok(match (nanos + step - 1) / step * step {
        0 => "0".into(),
        nanos => format!("{sign}{}", spell(nanos, notation)).into(),
    })
}

/// Rounded up to billionths.
fn parse(text: &str) -> Option<(i128, Notation)> {
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = 9 - i32::try_from(fraction.len()).ok()?;
    let power_of = |suffixes: &[&str]| {
        (0..)
            .zip(suffixes)
            .find(|(_, known)| **known == suffix)
            .map(|(power, _)| power)
    };
    let notation = if let Some(power) = power_of(&DECIMAL) {
        exponent += 3 * power - 9;
        Notation::Decimal
    } else if let Some(power) = power_of(&BINARY) {
        digits = digits.checked_mul(1 << (10 * power))?;
        Notation::Binary
    } else {
        exponent = exponent.checked_add(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)?;
        Notation::Exponent
    };
    let scale = 10_i128.checked_pow(exponent.unsigned_abs())?;
    let nanos = if exponent < 0 {
        digits.checked_add(scale - 1)? / scale
    } else {
        digits.checked_mul(scale)?
    };
    (nanos / NANOS <= i64::MAX.into()).then_some((nanos, notation))
}

fn spell(nanos: i128, notation: Notation) -> String {
    if notation == Notation::Binary && nanos % NANOS == 0 && nanos / NANOS >= 1024 {
        let (number, power) = without_factors(nanos / NANOS, 1024, BINARY.len());
        return format!("{number}{}", BINARY[power]);
    }
    let (number, power) = without_factors(nanos, 1000, DECIMAL.len());
    match (notation, 3 * power as i32 - 9) {
        (Notation::Exponent, exponent) if exponent != 0 => format!("{number}e{exponent}"),
        _ => format!("{number}{}", DECIMAL[power]),
    }
}

/// Divides by `base` while that is exact, fewer than `limit` times, and says how often.
fn without_factors(mut number: i128, base: i128, limit: usize) -> (i128, usize) {
    let mut power = 0;
    while number % base == 0 && power + 1 < limit {
        number /= base;
        power += 1;
    }
    (number, power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_takes_the_servers_form() {
        let pairs = "0.25Gi=256Mi 1024Mi=1Gi 1.5Gi=1536Mi 1000m=1 0.5=500m .1=100m 1000=1k 1073741824=1073741824 \
            0.1Ki=102400m 0.5Ki=512 12e6=12e6 1200e1=12e3 0.0001=1m 0Gi=0 +1G=1G 1E=1E";
        for (given, stored) in pairs.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            assert_eq!(canonical(&given.into(), Precision::Milli), Ok(stored.into()), "{given}");
        }
        for wrong in ["1GB", "1gi", "1K", "", "1 Gi", "1.2.3", "1e999", "Gi", "--1"] {
            assert!(canonical(&wrong.into(), Precision::Milli).is_err(), "{wrong}");
        }
    }
}
