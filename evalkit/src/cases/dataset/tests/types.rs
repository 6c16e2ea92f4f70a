//! Rows read into the user's own type.

use serde::Deserialize;

use super::*;

#[derive(Debug, Deserialize, PartialEq)]
enum Tier {
    Free,
    GoldPlus,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Order {
    zip_code: String,
    count: u32,
    price: f64,
    urgent: bool,
    tier: Tier,
    tags: Vec<String>,
    extra: Value,
    note: Option<String>,
    #[serde(default)]
    retries: u8,
}

const HEADER: &str = "Zip Code;count;price;urgent;tier;tags;extra;note;retries";
const CELLS: [&str; 9] =
    ["02134", "3.0", "1,5", "TRUE", "gold plus", r#"["a"]"#, r#"{"k": 1}"#, "", ""];

#[test]
fn a_cell_becomes_what_its_field_asks_for() {
    let order = Order {
        zip_code: "02134".to_owned(),
        count: 3,
        price: 1.5,
        urgent: true,
        tier: Tier::GoldPlus,
        tags: vec!["a".to_owned()],
        extra: json!({"k": 1}),
        note: None,
        retries: 0,
    };
    assert_eq!(read::<Order>("a.csv", format!("{HEADER}\n{}", CELLS.join(";"))).unwrap(), [order]);
}

#[test]
fn a_cell_that_does_not_fit_is_named() {
    for (column, cell, cause) in [
        (1, "b", "`count`: \"b\" is not a whole number"),
        (1, "", "`count`: the cell is blank"),
        (1, "3.000", "is not a whole number"),
        (2, "1,234", "can be read as two numbers"),
        (2, "NaN", "is not a number"),
        (3, "maybe", "`urgent`: \"maybe\" is not true or false"),
        (4, "Free+", "unknown variant"),
        (5, "", "`tags`: the cell is blank"),
        (5, "[1]", "`tags[0]`: invalid type"),
    ] {
        let mut cells = CELLS;
        cells[column] = cell;
        assert_refused::<Order>(
            "a.csv",
            format!("{HEADER}\n{}", cells.join(";")),
            &["a.csv:2: ", cause],
        );
    }
}

#[test]
fn only_an_id_is_converted_outside_a_table() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct WithId<Id> {
        id: Id,
        count: u32,
    }
    let row = r#"{"id": 7, "count": 1}"#;
    assert_eq!(read("a.jsonl", row), Ok(vec![WithId { id: "7".to_owned(), count: 1 }]));
    assert_eq!(read("a.jsonl", row), Ok(vec![WithId { id: 7, count: 1 }]));
    assert_refused::<WithId<u8>>(
        "a.jsonl",
        r#"{"id": 7, "count": "1"}"#,
        &["`count`: invalid type"],
    );
}

#[test]
fn a_type_can_add_typed_columns_to_a_row() {
    #[derive(Deserialize)]
    struct Weighted {
        #[serde(flatten)]
        row: Row,
        #[serde(default)]
        weight: u8,
    }
    let rows = read::<Weighted>("a.csv", "id,prompt,expected_tool,weight\na,42,none,3").unwrap();
    assert_eq!((rows[0].row.id(), rows[0].row.prompt().as_str(), rows[0].weight), ("a", "42", 3));
}

#[test]
fn a_draft_is_refused_even_by_a_type_that_could_hold_it() {
    #[derive(Deserialize)]
    struct Lenient {
        #[serde(rename = "expected")]
        _expected: Option<Vec<Value>>,
    }
    assert_refused::<Lenient>("a.jsonl", r#"{"expected": null, "draft": true}"#, &["is a draft"]);
}

#[test]
fn a_long_integer_keeps_its_digits_in_every_format() {
    #[derive(serde::Deserialize)]
    struct Card {
        sim: u128,
    }
    #[derive(serde::Deserialize)]
    struct Short {
        #[serde(rename = "sim")]
        _sim: u64,
    }
    const SIM: u128 = 89_014_103_211_118_510_721;
    let expected = format!(r#"[{{"name": "a", "arguments": {{"sim": {SIM}}}}}]"#);
    let row = format!(r#"{{"id": {SIM}, "prompt": "Hi", "sim": {SIM}, "expected": {expected}}}"#);
    let cell = expected.replace('"', "\"\"");
    for (name, text) in [
        ("cases.jsonl", row.clone()),
        ("cases.json", format!("[{row}]")),
        ("cases.yaml", format!("- {}", row.replace('"', ""))),
        ("cases.csv", format!("id,prompt,sim,expected\n{SIM},Hi,{SIM},\"{cell}\"\n")),
    ] {
        let row = meaning(name, &text).remove(0);
        assert!(row.starts_with(&format!("{SIM} ")), "{row}");
        assert_eq!(row.matches(&SIM.to_string()).count(), 2, "{row}");
        assert_eq!(read::<Card>(name, &text).unwrap()[0].sim, SIM);
        assert_refused::<Short>(name, &text, &["sim", &SIM.to_string()]);
    }
}
