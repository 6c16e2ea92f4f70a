use super::*;

fn decoded(bytes: &[u8]) -> String {
    Decoder::new(bytes).read_rest().unwrap()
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
            for mark in ["", "\u{feff}"] {
                let saved = format!("{mark}{}", clean.replace('\n', line_end));
                assert!(decoded(saved.as_bytes()) == clean);
                assert!(decoded(&utf16(&saved, u16::to_le_bytes)) == clean);
                assert!(decoded(&utf16(&saved, u16::to_be_bytes)) == clean);
            }
        }
    }
}

#[test]
fn windows_1252_is_kept_even_where_it_looks_like_utf8() {
    assert_eq!(decoded(b"\x84Fu\xDF\x93 5 \x80, caf\xE9"), "„Fuß“ 5 €, café");
}

#[test]
fn a_stray_byte_does_not_spoil_a_utf8_file() {
    assert_eq!(decoded(b"Z\xC3\xBCrich caf\xE9 K\xC3\xB6ln"), "Zürich café Köln");
}

#[test]
fn utf32_is_refused_by_name() {
    let error = Decoder::new(&b"\xFF\xFE\0\0a\0\0\0"[..]).read_rest().unwrap_err();
    assert!(error.to_string().contains("UTF-32"));
}

#[test]
fn reading_goes_on_after_a_line_that_is_too_long() {
    let mut lines = Lines::new(Decoder::new(&b"1234\r\n123456789\n\nlast"[..]), 4);
    assert_eq!(lines.next_line().unwrap(), Some((1, "1234")));
    assert!(matches!(lines.next_line(), Err(LineError::TooLong { limit: 4 })));
    assert_eq!(lines.number(), 2);
    assert_eq!(lines.next_line().unwrap(), Some((3, "")));
    assert_eq!(lines.next_line().unwrap(), Some((4, "last")));
    assert_eq!(lines.next_line().unwrap(), None);
}

#[test]
fn an_endless_line_is_refused_without_being_read() {
    let mut lines = Lines::new(Decoder::new(io::repeat(b'x')), 1 << 20);
    assert!(matches!(lines.next_line(), Err(LineError::TooLong { .. })));
}
