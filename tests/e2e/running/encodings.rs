//! What reaches the model from a dataset that is not plain UTF-8.

use super::{ROWS, forecaster};
use crate::support::Sandbox;

fn rows(places: &[&[u8]]) -> Vec<u8> {
    let row = |place| {
        [&br#"{"prompt": ""#[..], place, br#"", "expected": [{"name": "get_weather"}]}"#].concat()
    };
    places.iter().copied().map(row).collect::<Vec<_>>().join(&b'\n')
}

#[test]
fn a_code_page_is_read_and_named_once() {
    let server = forecaster();
    let sandbox = Sandbox::with_server(&server);
    sandbox.write(
        "rows.jsonl",
        rows(&[b"Oslo", b"\xCF\xEE\xE3\xEE\xE4\xE0 \xE2 \xCC\xEE\xF1\xEA\xE2\xE5"]),
    );
    let text = sandbox.suite(&format!("{ROWS} --model mock:m")).exits(0).text();
    let warning = "rows.jsonl:2: this is not UTF-8, so the file was read as windows-1251\n";
    assert_eq!(text.matches(warning).count(), 1, "{text}");
    assert!(sandbox.trials().iter().any(|trial| trial["labels"]["prompt"] == "Погода в Москве"));
}

#[test]
fn a_stray_byte_in_a_utf8_dataset_is_refused_before_any_trial() {
    let server = forecaster();
    let sandbox = Sandbox::with_server(&server);
    sandbox.write("rows.jsonl", rows(&["Zürich".as_bytes(), b"caf\xE9"]));
    let outcome = sandbox.suite(&format!("{ROWS} --model mock:m"));
    outcome.exits(2).says("rows.jsonl:2: this line is not UTF-8");
    assert!(sandbox.runs().is_empty());
}
