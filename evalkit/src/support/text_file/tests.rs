use std::io::{self, Cursor};

use super::*;

fn text(bytes: &[u8]) -> Text {
    Text::new(Cursor::new(bytes.to_vec()), "rows.csv".as_ref())
}

fn decoded(bytes: &[u8]) -> String {
    text(bytes).read_rest().unwrap()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_encoding_and_line_end_reads_alike_wherever_a_block_ends() {
    // Eleven bytes in UTF-8 with CRLF, so the padding moves each of them across a block's end.
    for padding in 0..12 {
        let clean = format!("{}{}", "x".repeat(padding), "é€🙂\n".repeat(12_000));
        let clean = format!("{}{clean}", "id,prompt\n".repeat(8));
        for line_end in ["\n", "\r\n", "\r"] {
            let saved = clean.replace('\n', line_end);
            let marked = format!("\u{feff}{saved}");
            assert!(decoded(saved.as_bytes()) == clean);
            assert!(decoded(marked.as_bytes()) == clean);
            assert!(decoded(&utf16(&marked, u16::to_le_bytes)) == clean);
            assert!(decoded(&utf16(&marked, u16::to_be_bytes)) == clean);
        }
    }
}

#[test]
fn windows_1252_is_kept_even_where_it_looks_like_utf8() {
    assert_eq!(decoded(b"\x84Fu\xDF\x93 5 \x80, caf\xE9"), "„Fuß“ 5 €, café");
}

#[test]
fn a_code_page_is_named_however_late_its_first_letter_comes() {
    for (bytes, words) in [
        (&b"caf\xE9"[..], "café"),
        (b"\xCA\xE0\xEA\xE0\xFF \xEF\xEE\xE3\xEE\xE4\xE0 \xE2 \xCC\xEE\xF1\xEA\xE2\xE5?\n", "Какая погода в Москве?\n"),
        (b"\x93\x8C\x8B\x9E\x82\xCC\x93\x56\x8B\x43\x82\xCD\x82\xC7\x82\xA4\x82\xC5\x82\xB7\x82\xA9\n", "東京の天気はどうですか\n"),
        ("Zürich".as_bytes(), "Zürich"),
    ] {
        // The second length puts the first byte that is not ASCII at the very end of a block.
        for length in [0, 65_535, 65_532, 1 << 20] {
            let ascii = "\n".repeat(length);
            assert!(decoded(&[ascii.as_bytes(), bytes].concat()) == ascii + words, "{words}");
        }
    }
}

#[test]
fn a_stray_byte_of_a_utf8_file_is_refused_at_its_line_or_replaced_in_a_log() {
    for blank_lines in [0, 1 << 17] {
        let gap = "\n".repeat(blank_lines);
        let bytes = [b"Z\xC3\xBCrich\n", gap.as_bytes(), b"caf\xE9\nK\xC3\xB6ln"].concat();
        let line = Some(blank_lines as u64 + 2);
        assert_eq!(text(&bytes).read_rest().unwrap_err().line(), line);

        let mut lines = Lines::new(text(&bytes), 99);
        let mut next = || lines.next_exact_line(|| "too long".into()).map(|line| line.map(drop));
        let refusal = std::iter::from_fn(|| next().transpose()).find_map(Result::err);
        assert_eq!(refusal.unwrap().line(), line);

        let (mut lines, mut read) = (Lines::new(text(&bytes), 99), String::new());
        while let Some((_, line)) = lines.next_line().unwrap() {
            read += line;
        }
        assert_eq!(read, "Zürichcaf\u{fffd}Köln");
    }
}

#[test]
fn utf32_and_unmarked_utf16_are_refused_by_name() {
    for bytes in [&b"\xFF\xFE\0\0a\0\0\0"[..], b"i\0d\0"] {
        assert!(text(bytes).read_rest().unwrap_err().to_string().contains("UTF-16 or UTF-32"));
    }
}

#[test]
fn reading_goes_on_after_a_line_that_is_too_long() {
    let mut lines = Lines::new(text(b"1234\r\n123456789\n\nlast"), 4);
    assert_eq!(lines.next_line().unwrap(), Some((1, "1234")));
    assert!(matches!(lines.next_line(), Err(LineError::TooLong)));
    assert_eq!(lines.number(), 2);
    assert_eq!(lines.next_line().unwrap(), Some((3, "")));
    assert_eq!(lines.next_line().unwrap(), Some((4, "last")));
    assert_eq!(lines.next_line().unwrap(), None);
}

#[test]
fn an_endless_line_is_refused_without_being_read() {
    let mut lines = Lines::new(Text::new(io::repeat(b'x'), "endless".as_ref()), 1 << 20);
    assert!(matches!(lines.next_line(), Err(LineError::TooLong)));
}
