use super::*;
use crate::stats::Estimate;
use crate::support::text::quote;

#[test]
fn escapes_and_direction_overrides_are_spelt_out() {
    assert_eq!(escape("a\x1b[2J\r\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é");
}

#[test]
fn direction_marks_and_closed_pairs_are_text() {
    // A date for `ar-AE`, a name as Fluent isolates it, and a number as Android embeds it.
    for text in ["14\u{200f}/3\u{200f}/2026", "Hi \u{2068}דני\u{2069}!", "\u{202a}+971 4\u{202c}"]
    {
        assert_eq!(escape(text), text);
        assert_eq!(quote(text), format!("\"{text}\""));
    }
    assert_eq!(quote("it's \"שָׁלוֹם\"\n\u{200b}\u{202e}"), r#""it's \"שָׁלוֹם\"\n\u{200b}\u{202e}""#);
}

#[test]
fn nothing_is_left_open_that_would_reorder_the_rest_of_a_line() {
    for (text, shown) in [
        ("a\u{2067}b", r"a\u{2067}b"),
        ("a\u{2069}b", r"a\u{2069}b"),
        ("\u{202b}a\u{2069}", r"\u{202b}a\u{2069}"),
        ("\u{202d}a\u{202c}", r"\u{202d}a\u{202c}"),
        ("\"\u{2067}\", expected \"\u{2069}\"", r#""\u{2067}", expected "\u{2069}""#),
    ] {
        assert_eq!(escape(text), shown);
    }
    assert_eq!(fit("\u{2067}abcdef\u{2069}", 4), "abc…");
}

#[test]
fn wrapping_keeps_lines_and_indents_and_counts_wide_characters_twice() {
    let text = format!("tool\n  {}end", "word ".repeat(15));
    let expected = format!("> tool\n    {}\n    end\n", "word ".repeat(15).trim_end());
    assert_eq!(wrap(&text, "> ", "  "), expected);
    assert_eq!(wrap(&"語".repeat(41), "", ""), format!("{}\n語\n", "語".repeat(40)));
    assert_eq!(fit("日本語です", 6), "日本…");
}

#[test]
fn a_long_word_starts_on_the_first_line_and_a_blank_line_stays() {
    let wrapped = wrap(&format!("{}\n\nend", "x".repeat(80)), "result: ", "  ");
    assert_eq!(wrapped, format!("result: {}\n  xxxxxxxx\n\n  end\n", "x".repeat(72)));
}

#[test]
fn a_quoted_word_is_one_argument_that_runs_nothing() {
    assert_eq!(shell_quote("a::b::sf-3"), "a::b::sf-3");
    assert_eq!(shell_quote("it's $(x)"), r"'it'\''s $(x)'");
    assert_eq!(shell_quote("a\n'b"), r"$'a\x0a\x27b'");
}

#[test]
fn a_rate_has_its_n_and_interval_and_is_never_rounded_to_all_or_none() {
    let estimate = Estimate::proportion(20, 24).unwrap();
    assert_eq!(rate(&estimate), "83.3% (n = 24, 95% interval 64.1-93.3%)");
    assert_eq!([0.99999, 1.0, 0.00001, 0.0].map(percent), ["99.9%", "100.0%", "0.1%", "0.0%"]);
}

#[test]
fn figures_are_short_and_an_unknown_cost_is_not_zero() {
    assert_eq!(count(1_002_003), "1,002,003");
    assert_eq!([0.0, 100.0, 12.5, 12345.6].map(number), ["0", "100", "12.5", "12346"]);
    assert_eq!([None, Some(0.0), Some(0.00042)].map(dollars), ["unknown", "$0.00", "$0.00042"]);
    assert_eq!([850.0, 1250.0, 210_000.0].map(duration), ["850 ms", "1.25 s", "3.5 min"]);
}

#[test]
fn a_table_aligns_figures_and_drops_empty_columns() {
    let mut table = Table::new(["name", "note", ">n"]);
    table.row(["a", "", "100"]);
    table.row(["longer", "", "7"]);
    assert_eq!(table.render(Style::default()), "name      n\na       100\nlonger    7\n");
}

#[test]
fn a_wide_table_fits_and_keeps_its_first_cells_whole() {
    let name = "n".repeat(70);
    let mut table = Table::new(["name", "model", ">n"]);
    table.row([name.as_str(), &"m".repeat(90), "12345"]);
    let text = table.render(Style::default());
    assert!(text.contains(&name) && text.contains("12345"), "{text}");
    assert!(text.lines().all(|line| width(line) <= WIDTH), "{text}");
}
