//! Normalises the spelling of numbers. They are kept as text, so that long ids and amounts stay
//! exact.

/// Multiplies the decimal number `digits` by ten to the `power`, and drops needless zeros. For
/// example, `shifted("1250", -2)` is `12.5`.
pub(super) fn shifted(digits: &str, power: i32) -> String {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let padding = "0".repeat(power.unsigned_abs() as usize);
    let all = format!("{padding}{whole}{fraction}{padding}");
    let (whole, fraction) =
        all.split_at((padding.len() + whole.len()).saturating_add_signed(power as isize));
    let whole = match whole.trim_start_matches('0') {
        "" => "0",
        whole => whole,
    };
    match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    }
}

/// Reads `1,250.00`, `1.250,00`, `12,50` and `1,25,000`; `None` for `1,2,3` or `10.0.0.1`.
pub(super) fn parse(written: &str) -> Option<String> {
    let Some(last) = written.rfind(['.', ',']) else {
        return Some(shifted(written, 0));
    };
    let (head, mark, tail) =
        (&written[..last], char::from(written.as_bytes()[last]), &written[last + 1..]);
    let groups_thousands = head.contains(mark)
        || (mark == ',' && tail.len() == 3 && !head.contains('.') && head != "0");
    let (whole, fraction) = if groups_thousands { (written, "") } else { (head, tail) };
    let groups: Vec<&str> = whole.split(['.', ',']).collect();
    let is_grouped = match groups.as_slice() {
        [first, middle @ .., last] => {
            let least = if whole.contains('.') { 3 } else { 2 };
            first.len() <= 3
                && last.len() == 3
                && middle.iter().all(|group| (least..=3).contains(&group.len()))
        }
        _ => true,
    };
    is_grouped.then(|| shifted(&format!("{}.{fraction}", groups.concat()), 0))
}

/// Both readings of a number such as `1,799`, whose separator may mark thousands or decimals:
/// `1799` and `1.799`. The decimal reading is left out if it ends in a zero, as `1.250` does,
/// because nobody would write that zero. `None` if the number is not ambiguous.
pub(super) fn two_readings(written: &str) -> Option<(String, Option<String>)> {
    let (head, tail) = written.split_once(['.', ','])?;
    let is_ambiguous = (1..=3).contains(&head.len())
        && !head.starts_with('0')
        && tail.len() == 3
        && head.bytes().chain(tail.bytes()).all(|byte| byte.is_ascii_digit());
    let fraction = (!tail.ends_with('0')).then(|| format!("{head}.{tail}"));
    is_ambiguous.then(|| (format!("{head}{tail}"), fraction))
}

pub(super) const UNITS: [&str; 20] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
pub(super) const TENS: [&str; 8] =
    ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];

/// Reads English, such as "two hundred and fifty". Words that make no one number, such as
/// "one oh four two", are read as the digits of an id that is being spelt out.
pub(super) fn from_words(words: &str) -> String {
    // `spelt` holds the digits of the numbers that are finished. Of the current number, `total`
    // holds the thousands and millions, and `group` holds the rest.
    let (mut spelt, mut total, mut group) = (String::new(), 0_u64, None::<u64>);
    for word in words.to_lowercase().split([' ', '-']) {
        let unit = UNITS.iter().position(|unit| *unit == word).or((word == "oh").then_some(0));
        let ten = TENS.iter().position(|ten| *ten == word).map(|at| at * 10 + 20);
        match (unit.or(ten).map(|value| value as u64), word) {
            (Some(value), _) => {
                // A word continues the number if the digits that it fills are still zero, as in
                // "twenty one" or "hundred fifty". Otherwise it starts a new number.
                let room = if value < 10 { 10 } else { 100 };
                match group {
                    Some(so_far) if so_far % room == 0 && so_far >= 20 && value > 0 => {
                        group = Some(so_far.saturating_add(value))
                    }
                    Some(so_far) => {
                        spelt += &std::mem::take(&mut total).saturating_add(so_far).to_string();
                        group = Some(value);
                    }
                    None => group = Some(value),
                }
            }
            (None, "hundred") => group = Some(group.unwrap_or(1).saturating_mul(100)),
            (None, "thousand" | "million") => {
                let scale = if word == "thousand" { 1_000 } else { 1_000_000 };
                total = total.saturating_add(group.take().unwrap_or(1).saturating_mul(scale));
            }
            _ => {}
        }
    }
    spelt + &total.saturating_add(group.unwrap_or(0)).to_string()
}
