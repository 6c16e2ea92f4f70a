//! A broken or ambiguous file is refused, with its line and the cause.

use super::*;

const GOOD: &str = r#"{"prompt": "hi", "expected": []}"#;
const HEADER: &str = "id,prompt,expected_tool,expected_args";

#[test]
fn bad_json_is_blamed_on_its_own_line() {
    for bad in [r#"{"prompt" "hi"}"#, r#"{"prompt": "hi", "expected": []"#, r#"{"prompt": "h"#, "{"]
    {
        assert_refused::<Row>(
            "a.jsonl",
            format!("{GOOD}\n\n{bad}\n{GOOD}"),
            &["a.jsonl:3: invalid JSON"],
        );
        assert_refused::<Row>("a.json", format!("{bad}\n{GOOD}"), &["a.json:1: invalid JSON"]);
    }
    assert_refused::<Row>(
        "a.json",
        format!("[\n{GOOD},\n{{'a': 1}}\n]"),
        &["a.json:3:", "double quotes"],
    );
    assert_refused::<Row>(
        "a.json",
        format!("[\n{GOOD},\n\n7\n]"),
        &["a.json:4: a row must be an object"],
    );
    assert_refused::<Row>("a.jsonl", format!("{GOOD}{GOOD}"), &["a.jsonl:1: invalid JSON"]);
}

#[test]
fn bad_yaml_is_blamed_on_its_own_line() {
    assert_refused::<Row>(
        "a.yaml",
        "- id: a\n\tprompt: hi\n",
        &["a.yaml:2:", "indent with spaces"],
    );
    assert_refused::<Row>("a.yaml", "- id: a\n  prompt: note: this\n", &["a.yaml:2: invalid YAML"]);
    assert_refused::<Row>("a.yaml", "- id: a\n  prompt: !include x\n", &["a.yaml:2:", "!include"]);
    assert_refused::<Row>("a.yaml", "- &a\n  b: *a\n", &["a.yaml:2:"]);
    assert_refused::<Row>("a.yaml", "cases:\n- prompt: hi\n", &["not under `cases`"]);
}

#[test]
fn a_key_or_a_column_that_is_written_twice_is_refused() {
    let twice = r#"{"prompt": "hi", "expected": [{"name": "a"}], "expected": []}"#;
    assert_refused::<Row>("a.jsonl", twice, &["a.jsonl:1: the key `expected` is written twice"]);
    assert_refused::<Row>(
        "a.yaml",
        "- prompt: a\n  expected: []\n  prompt: b",
        &["a.yaml:3: the key"],
    );
    assert_refused::<Row>("a.csv", "prompt,Prompt,expected\na,b,[]", &["a.csv:1: two columns"]);
}

#[test]
fn a_quote_never_swallows_the_rows_beneath_it() {
    let table = |rows| format!("{HEADER}\na,hi,none,\n{rows}");
    assert_refused::<Row>(
        "a.csv",
        table("b,\"hi,none,\nc,hi,none,"),
        &["a.csv:3: a quote is never closed"],
    );
    assert_refused::<Row>(
        "a.csv",
        table("b,\"hi,none,\nc,\"hi\",none,"),
        &["a.csv:3: a quote is not"],
    );
    assert_refused::<Row>(
        "a.csv",
        table(r#"b,hi,f,"{"x": 1}""#),
        &["a.csv:3:", "double those inside"],
    );
}

#[test]
fn a_cell_without_a_column_is_refused() {
    let table = format!("{HEADER}\na,\"two\nlines\",none,\nb,hi,there,f,{{}}");
    assert_refused::<Row>("a.csv", &table, &["a.csv:4: the line has 5 cells"]);
    let padded = table.replacen('\n', ",\n", 1);
    assert_refused::<Row>("a.csv", padded, &["a.csv:4: cell 5"]);
}

#[test]
fn a_row_above_the_header_is_not_taken_for_a_title() {
    assert_refused::<Value>("a.csv", "Add 2\nHello\nPrompt\nThanks", &["a.csv:2:", "line 3"]);
    assert_refused::<Row>(
        "a.csv",
        format!(",hi,none,\n{HEADER}\nz,hi,none,"),
        &["a.csv:1:", "line 2"],
    );
}

#[test]
fn a_duplicate_id_names_both_lines() {
    let rows = "{\"id\": 1}\n{\"id\": 2}\n{\"id\": \"1\"}";
    assert_refused::<Value>(
        "a.jsonl",
        rows,
        &["a.jsonl:3: duplicate id `1`, first used on line 1"],
    );
}

#[test]
fn a_file_without_rows_is_refused() {
    for (name, text) in [
        ("a.jsonl", "\n"),
        ("a.json", "[]"),
        ("a.yaml", "# none\n"),
        ("a.csv", ""),
        ("a.csv", "id,prompt\n,\n"),
    ] {
        assert_refused::<Value>(name, text, &[&format!("{name}: the file has no rows")]);
    }
}

#[test]
fn a_missing_or_blank_expectation_never_means_call_nothing() {
    for (expectation, cause) in [
        ("", "is missing"),
        (r#", "expcted": []"#, "`expcted`; is that a misspelling?"),
        (r#", "expected": null"#, "is blank"),
        (r#", "expected": " ""#, "is blank"),
        (r#", "expected": "null""#, "is blank"),
        (r#", "expected": {}"#, "no `name`"),
        (r#", "expected_tool": null"#, "is blank"),
        (r#", "expected": null, "draft": true"#, "is a draft"),
    ] {
        assert_refused::<Row>(
            "a.jsonl",
            format!("{{\"prompt\": \"hi\"{expectation}}}"),
            &[":1: ", cause],
        );
    }
    assert_refused::<Row>("a.csv", format!("{HEADER}\na,hi,,"), &["a.csv:2:", "write `none`"]);
    assert_refused::<Row>("a.csv", format!("{HEADER}\na,hi"), &["a.csv:2:", "is blank"]);
    assert_refused::<Row>(
        "a.csv",
        format!("{HEADER},draft\na,hi,,,TRUE"),
        &["is a draft", "fill in"],
    );
    assert_refused::<Row>("a.yaml", "- prompt: hi\n  expected:\n", &["a.yaml:1:", "is blank"]);
}

#[test]
fn arguments_that_would_go_unchecked_are_refused() {
    for column in
        ["args", "Arguments", "expected_arg", "Expected Arguments", "expcted_args", "tool_input"]
    {
        let table = format!("prompt,expected_tool,{column}\nhi,f,{{}}");
        assert_refused::<Row>("a.csv", table, &["did you mean `expected_args`?"]);
    }
    assert_refused::<Row>(
        "a.csv",
        format!("{HEADER}\na,hi,none,{{\"x\": 1}}"),
        &["is `none`, but"],
    );
    assert_refused::<Row>(
        "a.csv",
        format!("{HEADER}\na,hi,f,x=1"),
        &["`expected_args`: invalid JSON"],
    );
    assert_refused::<Row>("a.csv", "prompt,expected,expected_tool\nhi,[],f", &["has both"]);
}

#[test]
fn what_is_not_text_is_named() {
    for name in ["a.xlsx", "a.csv"] {
        assert_refused::<Row>(name, b"PK\x03\x04\x14\0", &["workbook", "save the sheet as CSV"]);
    }
    assert_refused::<Row>("a.jsonl", b"\x1F\x8B\x08\0", &["compressed"]);
    assert_refused::<Row>("a.csv", b"%PDF-1.7 and then some more of it\0\0", &["not a text file"]);
    assert_refused::<Row>("a.docx", "hello", &["does not tell its format"]);
}

#[test]
fn nesting_is_read_up_to_the_limit_and_no_further() {
    let nested =
        |depth: usize| format!("{{\"a\": {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    for name in ["a.jsonl", "a.yaml"] {
        assert!(read::<Value>(name, nested(100)).is_ok());
        assert_refused::<Value>(name, nested(101), &[":1: the nesting is over the limit of 100"]);
        assert_refused::<Value>(name, nested(100_000), &[":1: ", "limit"]);
    }
    assert_refused::<Value>("a.json", format!("[{}]", nested(100_000)), &["limit of 100"]);
}

#[test]
fn a_row_over_the_size_limit_is_refused() {
    let huge = "x".repeat(limits::MAX_ROW);
    assert_refused::<Value>(
        "a.jsonl",
        format!("{GOOD}\n\"{huge}\""),
        &[":2: the row is over the limit"],
    );
    assert_refused::<Value>(
        "a.csv",
        format!("id,prompt\na,{huge}"),
        &[":2: the row is over the limit"],
    );
}

#[test]
fn values_are_read_up_to_the_limit_and_no_further() {
    // The row and its list are two of the values.
    let row = |values: usize| format!("{{\"a\": [{}]}}", vec!["0"; values - 2].join(","));
    for (name, before, after) in
        [("a.jsonl", "\n", ""), ("a.json", "[\n", "]"), ("a.yaml", "\n- ", "")]
    {
        let file = |values| format!("{before}{}{after}", row(values));
        assert!(read::<Value>(name, file(limits::MAX_VALUES)).is_ok(), "{name}");
        let words = [":2: the row is over the limit of 100000 values"];
        assert_refused::<Value>(name, file(limits::MAX_VALUES + 1), &words);
    }
}

#[test]
fn json_inside_text_counts_towards_the_values_and_prose_does_not() {
    let zeros = vec!["0"; limits::MAX_VALUES / 2].join(",");
    let words = ["over the limit of 100000 values"];
    let [table, row] = [
        format!("a\tb\n[{zeros}]\t[{zeros}]"),
        json!({"a": format!("[{zeros},{zeros}]")}).to_string(),
    ];
    assert_refused::<Value>("a.tsv", table, &words);
    assert_refused::<Value>("a.jsonl", row, &words);
    assert!(read::<Value>("a.jsonl", json!({"a": zeros.repeat(3)}).to_string()).is_ok());
}

#[test]
fn aliases_are_measured_before_they_are_expanded() {
    let level =
        |n: usize, copies| format!("&a{n} [{}]", vec![format!("*a{}", n - 1); copies].join(","));
    let row = |levels, copies| -> String {
        let fields = (1..levels).map(|n| format!("  k{n}: {}\n", level(n, copies)));
        format!("- k0: &a0 [x]\n{}", fields.collect::<String>())
    };
    assert_refused::<Value>("a.yaml", row(60, 9), &["over the limit of 16 MiB", "alias"]);
    assert_refused::<Value>("a.yaml", row(10_000, 1), &["limit of 100 levels"]);
    let many = row(5, 9) + &"- k: *a4\n".repeat(9000);
    assert_refused::<Value>("a.yaml", many, &["over the limit of 512 MiB"]);
}

#[test]
fn an_error_carries_no_control_character_from_the_file() {
    let error = read::<Row>("a.jsonl", "{\"a\": \u{1b}[2J}").unwrap_err();
    assert!(error.contains("\\u{1b}") && !error.contains('\u{1b}'), "{error}");
}
