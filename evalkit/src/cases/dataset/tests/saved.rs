//! A file as people save it reads like the clean one.

use super::*;

#[track_caller]
fn assert_reads_clean(name: &str, content: impl AsRef<[u8]>) {
    assert_eq!(meaning(name, content), meaning("clean.jsonl", JSONL), "{name}");
}

#[test]
fn every_format_reads_alike_in_every_encoding() {
    for (name, text) in samples() {
        let windows = text.replace('\n', "\r\n");
        let utf16 = format!("\u{feff}{windows}");
        let windows_1252 = windows.chars().map(|c| if c == '€' { 0x80 } else { c as u8 });
        assert_reads_clean(name, &text);
        assert_reads_clean(&name.to_uppercase(), text.trim_end());
        assert_reads_clean(name, format!("\u{feff}\n \n{windows}\n\n"));
        assert_reads_clean(
            name,
            utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        );
        assert_reads_clean(name, windows_1252.collect::<Vec<_>>());
    }
}

#[test]
fn the_layout_of_json_is_told_from_its_text() {
    let indented: String = json_rows().iter().map(|row| format!("{row:#}\n")).collect();
    for name in ["cases.json", "cases.jsonl", "cases"] {
        assert_reads_clean(name, JSONL);
        assert_reads_clean(name, json!(json_rows()).to_string());
        assert_reads_clean(name, &indented);
    }
}

#[test]
fn each_yaml_document_may_be_a_row() {
    assert_reads_clean("cases.yml", JSONL.replace('\n', "\n---\n"));
}

#[test]
fn a_title_and_blank_rows_are_skipped() {
    for title in [
        "Routing cases\n\n",
        "Routing cases,,,\n,,,\n",
        "Prompt\n",
        "Cases; by prompt, tool, and date\nExported,2026-03-01,,\n",
        "# a comment\n",
        "# columns: name, question, tool, arguments\n",
        "Routing cases, reviewed twice, March 3, 2026\n",
        "Routing cases,,Owner: support,\n",
        "Routing cases,,2026-03-01,\n",
        "sep=,\n",
    ] {
        assert_reads_clean("cases.csv", format!("{title}{}", CSV.replace("\nc,", "\n,,,\n\nc,")));
    }
}

#[test]
fn no_call_may_have_a_filler_for_its_arguments() {
    for filler in ["None", "N/A", "-"] {
        assert_reads_clean("cases.csv", CSV.replace("none,", &format!("none,{filler}")));
        let beside_a_tool = CSV.replace("calculator,", &format!("calculator,{filler}"));
        assert_refused::<Row>("cases.csv", beside_a_tool, &["cases.csv:5", "expected_args"]);
    }
}

#[test]
fn a_sheets_own_column_of_results_is_kept() {
    let table = |cell: &str| format!("prompt,expected_tool,Results\nHi,none,{cell}\n");
    let rows = read::<Row>("cases.csv", table("pass")).unwrap();
    assert_eq!((rows[0].get("results"), rows[0].prompt().results.len()), (Some(&json!("pass")), 0));
    for cell in ["{weather: 1}", "[1]"] {
        assert_refused::<Row>("cases.csv", table(cell), &["`results`"]);
    }
}

#[test]
fn headings_may_be_spelt_freely() {
    for header in
        [" ID , Prompt ,Expected Tool,EXPECTED-ARGS", "Id,PROMPT,expectedTool,\"Expected\nargs\",,"]
    {
        assert_reads_clean("cases.csv", CSV.replace(CSV.lines().next().unwrap(), header));
    }
}

#[test]
fn the_delimiter_is_told_from_the_header() {
    let semicolons = TSV.replace('\t', ";").replace("Weather in Zürich, please; €5", "\"$\"");
    assert_reads_clean("cases.csv", semicolons.replace('$', "Weather in Zürich, please; €5"));
    assert_reads_clean("cases.csv", TSV);
    assert_reads_clean("cases.txt", TSV);
    assert_reads_clean("cases.tsv", CSV);
}

#[test]
fn joined_files_read_as_one() {
    let header = CSV.lines().next().unwrap();
    assert_reads_clean("cases.csv", CSV.replace("\nc,", &format!("\n\u{feff}{header}\nc,")));
}

#[test]
fn a_header_of_the_users_own_is_found_beneath_a_title() {
    for table in [
        "Trips, March\n\nFrom;To;Fare\nOslo;Bergen;1,5\nRome;Bari;2,5\n",
        "Trips,,\nfrom,to,fare\nOslo,Bergen,\"1,5\"\nRome,Bari,\n",
    ] {
        let rows = read::<Value>("trips.csv", table).unwrap();
        assert_eq!(
            (rows.len(), &rows[0]["to"], &rows[0]["fare"]),
            (2, &json!("Bergen"), &json!("1,5"))
        );
    }
}

#[test]
fn a_decimal_comma_does_not_make_a_row_the_header() {
    let table = "from;fare;to\nOslo;1,5;Bergen;\nRome;2,5;Bari;\n";
    assert_refused::<Value>("trips.csv", table, &["trips.csv:2", "the header has 3"]);
    let rows = read::<Value>("trips.csv", table.replace("to\n", "to;\n")).unwrap();
    assert_eq!((rows.len(), &rows[0]["fare"]), (2, &json!("1,5")));
}

#[test]
fn a_single_column_keeps_its_commas_and_quotations() {
    let rows =
        read::<Value>("plain.csv", "Prompt\nHi, there\n\"Yes, no\"\n\"Go\" he said, twice\n");
    let prompts: Vec<_> = rows.unwrap().iter().map(|row| row["prompt"].clone()).collect();
    assert_eq!(prompts, ["Hi, there", "Yes, no", "\"Go\" he said, twice"]);
}

#[test]
fn yaml_keeps_as_text_what_only_looks_like_another_type() {
    let yaml =
        "- {id: 1.10, zip: 02134, tel: +4712, land: no, at: 12:30, n: .5, s: !!str 1, q: '2'}";
    let row = json!({"id": "1.10", "zip": "02134", "tel": "+4712", "land": "no", "at": "12:30",
        "n": 0.5, "s": "1", "q": "2"});
    assert_eq!(read::<Value>("cases.yaml", yaml).unwrap(), [row]);
}

#[test]
fn a_line_may_end_in_blank_cells_only_as_far_as_the_header_does() {
    let slipped = "id,expected_tool,prompt,note\na,none,Hello,\nb,none,Thanks, that is all,\n";
    assert_refused::<Row>(
        "cases.csv",
        slipped,
        &["cases.csv:3", "5 cells", "header has 4", "quotes"],
    );
    let padded = read::<Value>("cases.csv", "id,prompt,,\na,Hello,,\nb,Bye\n");
    let row = |id, prompt| json!({"id": id, "prompt": prompt});
    assert_eq!(padded.unwrap(), [row("a", "Hello"), row("b", "Bye")]);
}
