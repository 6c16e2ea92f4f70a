use super::*;

#[test]
fn a_bad_line_is_named_wherever_it_is() {
    let cut = r#"{"id": "cut", "messages": [{"role": "user"},"#;
    for bad in [cut, r#"{"id": "cu"#, "{", "[", "}", "[INFO] started", "null", "{}", "[]", "\0"] {
        for at in 0..=3 {
            let mut all = ["a", "b", "c"].map(|id| chat(id).to_string()).to_vec();
            all.insert(at, bad.to_owned());
            let found = found_in(all.join("\n"));
            assert_eq!(
                (found.ids(), found.lines()),
                (vec!["a", "b", "c"], vec![at as u64 + 1]),
                "{bad}"
            );
        }
    }
    assert_eq!(found_in(format!("{cut}\n{cut}\n{}", chat("a"))).lines(), [1, 2]);
}

#[test]
fn lists_and_printed_documents_read_as_lines_do() {
    let (a, b) = (chat("a"), chat("b"));
    let list = json!([a, b]);
    let layouts = [
        list.to_string(),
        format!("{list:#}"),
        format!("[\n{a},\n{b}\n]"),
        format!("{a:#}\n\n{b:#}\n"),
        format!("{a:#}{b:#}"),
        format!("{a}\n{b:#}"),
        format!("{a:#}\n{b}"),
        format!("{a}{b}"),
        format!("{list:#}").replace("  ", ""),
    ];
    for layout in layouts {
        let found = found_in(&layout);
        assert_eq!((found.ids(), found.lines()), (vec!["a", "b"], vec![]), "{layout}");
    }
}

#[test]
fn a_bad_item_of_a_list_is_named_by_its_own_line() {
    let found = found_in(format!("[\n  {},\n  7,\n  {}\n]", chat("a"), chat("b")));
    assert_eq!((found.ids(), found.lines()), (vec!["a", "b"], vec![3]));
}

#[test]
fn a_printed_document_that_was_cut_does_not_take_the_next_with_it() {
    let found = found_in(format!("{{\n  \"messages\": [\n{:#}", chat("b")));
    assert_eq!((found.ids(), found.skipped.len()), (vec!["b"], 1));
}

#[test]
fn a_file_with_nothing_readable_is_an_error() {
    found_in("").is_refused_with("the file is empty");
    found_in("\nhello\n").is_refused_with(":2: not JSON");
    found_in(r#"{"resourceSpans": []}"#).is_refused_with("no conversation was found");
    found_in(r#"{"evalkit_trace": 2, "steps": []}"#).is_refused_with("newer format");
    Found::of(read("no/such/log")).is_refused_with("no/such/log: cannot be read");
}

#[test]
fn a_folder_gives_every_log_beneath_it_once() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    Found::of(read(&folder)).is_refused_with("holds no log file");
    fs::create_dir(folder.path().join("old")).unwrap();
    write("2026-12-01", chat("a").to_string().as_bytes());
    write("old/calls.jsonl.1.gz", &[gzip(lines([chat("b")])), gzip(lines([chat("c")]))].concat());
    write("README.md", b"[![badge](b)](c)");
    write(".swap.json", b"x");
    write("today.jsonl", b"");
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.path().join("old/loop")).unwrap();
    let found = Found::of(read(&folder));
    assert_eq!((found.ids(), &found.error), (vec!["a", "b", "c"], &None));
    assert_eq!(found.skipped, []);
    write("broken.json", b"x");
    Found::of(read(&folder)).is_refused_with("broken.json:1");
}

#[test]
fn a_gzip_file_that_was_cut_gives_what_it_has_and_says_so() {
    let packed = gzip(lines((0..5000).map(|index| chat(&index.to_string()))));
    let found = found_in(&packed[..packed.len() / 2]);
    assert!((1000..4000).contains(&found.traces.len()) && found.error.is_none());
    assert_eq!(found.skipped.last().unwrap().1, "the gzip file is cut short");
}

#[test]
fn a_gzip_bomb_is_refused() {
    found_in(gzip(vec![b' '; 4 << 20]).repeat(2500)).is_refused_with("limit of 500 times its size");
    found_in(gzip(vec![b'\n'; 200_000])).is_refused_with("limit of 100000 lines");
}

#[test]
fn deep_nesting_meets_a_limit() {
    found_in("[".repeat(100_000)).is_refused_with("limit of 127");
    let deep = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
    let call = json!({"type": "function_call", "name": "f", "arguments": deep.to_string()});
    assert!(found_in(json!([call]).to_string()).only().tool_calls()[0].unparsable().is_some());
    let result = json!({"type": "function_call_output", "output": deep});
    let trace = found_in(json!([call, result]).to_string()).only();
    assert_eq!(trace.tool_uses().next().unwrap().result_json().as_deref(), Some(&deep));
}

#[test]
fn too_many_values_meet_a_limit_wherever_they_are() {
    let dense = format!("[{}0]", "0,".repeat(limits::VALUES));
    let result = json!([{"role": "tool", "content": dense}]).to_string();
    let span =
        format!(r#"{{"resourceSpans": [{{"scopeSpans": [{{"spans": [{{"kind": {dense}}}]}}]}}]}}"#);
    for line in [format!(r#"{{"messages": {dense}}}"#), result, span] {
        let found = found_in(format!("{line}\n{}", chat("a")));
        assert_eq!(found.ids(), ["a"]);
        assert_eq!(found.skipped, [(1, "the JSON is over the limit of 300000 values".to_owned())]);
    }
}

#[test]
fn a_text_that_was_cut_inside_an_emoji_does_not_lose_the_conversation() {
    let trace = found_in(r#"[{"role": "assistant", "content": "Hi \ud83d"}]"#).only();
    assert_eq!(trace.text(), "Hi \u{fffd}");
}

#[test]
fn every_conversation_has_its_own_id_and_keeps_it() {
    let nameless = |text: &str| json!([{"role": "user", "content": text}]);
    let mut other = chat("a");
    other["channel"] = json!("voice");
    let log =
        [chat("a"), chat("a"), other.clone(), other, nameless("x"), nameless("x"), nameless("y")];
    let found = found_in(lines(log));
    let [a, other, x, x_again, y] = found.ids()[..] else { panic!("{found:?}") };
    assert!(a == "a" && other.starts_with("a~") && x != y && x_again == format!("{x}~2"));
    let rewritten = format!("{:#}", json!([{"content": "y", "role": "user"}]));
    assert_eq!(found_in(gzip(rewritten)).ids(), [y]);
}
