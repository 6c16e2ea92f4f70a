//! `evalkit export`.

use serde_json::Value;

use super::{HOSTILE, package, route};

#[test]
fn jsonl_gives_back_each_trial_as_it_was_stored() {
    let (sandbox, _server) = package();
    sandbox.suite("commands::parrot --model mock:wrong-0");
    let exported = sandbox.cli("export latest --format jsonl").stdout;
    assert!(!exported.contains(['\x1b', '\u{9b}', '\u{202e}']));
    let trial: Value = serde_json::from_str(&exported).unwrap();
    assert_eq!(trial["reason"], HOSTILE);
    assert_eq!([trial], *sandbox.trials());
}

#[test]
fn csv_has_a_row_for_each_trial_and_no_formula() {
    let (sandbox, _server) = package();
    sandbox.suite("commands::parrot commands::stored::routing --model mock:wrong-4");
    sandbox.cli("export --output out/run.csv").exits(0);
    let mut table = csv::Reader::from_path(sandbox.path("out/run.csv")).unwrap();
    let headings = table.headers().unwrap().clone();
    let rows: Vec<_> = table.records().map(Result::unwrap).collect();
    let count = |heading: &str, value: &str| {
        let column = headings.iter().position(|name| name == heading).unwrap();
        rows.iter().filter(|row| row[column].starts_with(value)).count()
    };
    assert_eq!(rows.len(), 21);
    assert_eq!([count("metrics.arguments", "0"), count("labels.kind", "rare")], [4, 5]);
    assert_eq!([count("reason", "'=cmd"), count("input_tokens", "100")], [1, 21]);
    let mut cells = rows.iter().flatten().chain(&headings);
    assert!(cells.all(|cell| !cell.starts_with(['=', '+', '-', '@']) && !cell.contains('\x1b')));
}

/// The names of the test cases, and of those that hold a failure.
fn junit(xml: &str) -> [Vec<String>; 2] {
    let document = roxmltree::Document::parse(xml).unwrap();
    let cases = || document.descendants().filter(|node| node.has_tag_name("testcase"));
    let name = |case: roxmltree::Node<'_, '_>| case.attribute("name").unwrap().to_owned();
    let failed: Vec<_> = cases().filter(|case| case.has_children()).map(name).collect();
    assert_eq!(document.root_element().attribute("failures"), Some(&*failed.len().to_string()));
    [cases().map(name).collect(), failed]
}

#[test]
fn junit_has_a_test_case_for_each_case_whatever_the_repeats() {
    let (sandbox, _server) = package();
    route(&sandbox, 2, "--repeats 2");
    let [all, failed] = junit(&sandbox.cli("export --format junit").stdout);
    assert_eq!((all.len(), failed), (20, vec!["c0".to_owned(), "c1".to_owned()]));
}

#[test]
fn junit_is_well_formed_whatever_was_said_and_never_green_for_a_failed_test() {
    let (sandbox, _server) = package();
    sandbox.suite("commands::parrot commands::fails_without --model mock:wrong-0").exits(101);
    let [_, failed] = junit(&sandbox.cli("export --format junit").stdout);
    assert_eq!(failed, ["(verdict)", "commands::parrot"]);
}

#[test]
fn markdown_gives_the_verdict_first_and_keeps_a_models_words_fenced() {
    let (sandbox, _server) = package();
    sandbox.suite("commands::parrot commands::stored::routing --model mock:wrong-0");
    let markdown = sandbox.cli("export --format markdown").stdout;
    assert!(markdown.starts_with("## evalkit: FAILED. 1 of 2 tests passed\n"), "{markdown}");
    assert!(
        markdown.contains("| `score >= 70%` | 100.0% | 20 | 83.9-100.0% | met |"),
        "{markdown}"
    );
    let (before, rest) = markdown.split_once("````text\n").unwrap();
    let (fenced, after) = rest.split_once("\n````\n").unwrap();
    assert!(fenced.contains("@everyone") && !format!("{before}{after}").contains("@everyone"));
}

#[test]
fn a_failed_export_leaves_the_old_file() {
    let (sandbox, _server) = package();
    route(&sandbox, 0, "");
    sandbox.write("out.xml", "old");
    sandbox.cli("export nothing --output out.xml").exits(2);
    sandbox.cli("export --output out.pdf").exits(2).says("--format");
    assert_eq!(sandbox.read("out.xml"), "old");
}
