//! From the bytes of a file to UTF-8, a block at a time.

use std::io::{self, BufRead, Read};

const BLOCK: u64 = 64 << 10;

/// What Windows-1252 puts at 0x80 to 0x9F. Its other bytes are their own code points.
const WINDOWS_1252: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}',
    '\u{90}', '‘', '’', '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// Only ASCII so far. The first other byte decides, because later ones can mislead: in
    /// Windows-1252, the end of `„Fuß“` is valid UTF-8.
    Ascii,
    /// A stray byte, as another editor leaves in an added row, is read as Windows-1252.
    Utf8,
    Windows1252,
    Utf16 {
        big_endian: bool,
    },
}

/// Reads UTF-8, UTF-16 (with or without a byte-order mark) or Windows-1252, and gives UTF-8
/// without a byte-order mark, in which every CRLF or CR has become `\n`.
pub(crate) struct Decoder<R> {
    source: R,
    /// `None` until the first block has been seen.
    encoding: Option<Encoding>,
    /// Between blocks, the start of a character that the last one cut.
    raw: Vec<u8>,
    text: Vec<u8>,
    consumed: usize,
    after_cr: bool,
    ended: bool,
}

impl<R: Read> Decoder<R> {
    pub(crate) fn new(source: R) -> Self {
        let (raw, text) = (Vec::new(), Vec::new());
        Self { source, encoding: None, raw, text, consumed: 0, after_cr: false, ended: false }
    }

    fn decode_block(&mut self) -> io::Result<()> {
        self.text.clear();
        self.consumed = 0;
        let before = self.raw.len();
        match self.source.by_ref().take(BLOCK).read_to_end(&mut self.raw) {
            Ok(read) => self.ended = read == 0,
            // What came before a failure, such as the cut in a gzip file, is still worth reading.
            // The source fails again when it is next asked.
            Err(_) if self.raw.len() > before => {}
            Err(error) => return Err(error),
        }
        let encoding = match self.encoding {
            Some(known) => known,
            None => {
                let (encoding, mark) = detect(&self.raw)?;
                self.raw.drain(..mark);
                encoding
            }
        };
        self.encoding = Some(encoding);
        let used = match encoding {
            Encoding::Utf16 { big_endian } => self.decode_utf16(big_endian),
            _ => self.decode_bytes(),
        };
        self.raw.drain(..used);
        self.unify_line_ends();
        Ok(())
    }

    fn decode_bytes(&mut self) -> usize {
        let mut rest = &self.raw[..];
        while !rest.is_empty() {
            if self.encoding == Some(Encoding::Windows1252) {
                rest.iter().for_each(|&byte| push(&mut self.text, windows_1252(byte)));
                break;
            }
            let error = str::from_utf8(rest).err();
            let (valid, invalid) = rest.split_at(error.map_or(rest.len(), |e| e.valid_up_to()));
            self.text.extend_from_slice(valid);
            if self.encoding == Some(Encoding::Ascii) && !valid.is_ascii() {
                self.encoding = Some(Encoding::Utf8);
            }
            let Some(error) = error else { break };
            if error.error_len().is_none() && !self.ended {
                return self.raw.len() - invalid.len();
            }
            if self.encoding == Some(Encoding::Ascii) {
                self.encoding = Some(Encoding::Windows1252);
            }
            push(&mut self.text, windows_1252(invalid[0]));
            rest = &invalid[1..];
        }
        self.raw.len()
    }

    fn decode_utf16(&mut self, big_endian: bool) -> usize {
        let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let (mut pairs, odd) = self.raw.as_chunks::<2>();
        if let [whole @ .., last] = pairs
            && (0xD800..0xDC00).contains(&unit(*last))
            && !self.ended
        {
            pairs = whole;
        }
        for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
            push(&mut self.text, decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        // A lone last byte is the `\n` that a tool which knows nothing of UTF-16 appended.
        pairs.len() * 2 + if self.ended { odd.len() } else { 0 }
    }

    fn unify_line_ends(&mut self) {
        if !self.after_cr && !self.text.contains(&b'\r') {
            return;
        }
        self.text.retain_mut(|byte| {
            let ends_crlf = self.after_cr && *byte == b'\n';
            self.after_cr = *byte == b'\r';
            if self.after_cr {
                *byte = b'\n';
            }
            !ends_crlf
        });
    }
}

impl<R: Read> BufRead for Decoder<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.text.len() && !self.ended {
            self.decode_block()?;
        }
        Ok(&self.text[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed = (self.consumed + amount).min(self.text.len());
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

/// The encoding of a file that starts with `head`, and the length of its byte-order mark.
fn detect(head: &[u8]) -> io::Result<(Encoding, usize)> {
    Ok(match head {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => {
            let message = "the file is in UTF-32; save it as UTF-8";
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        // A tool that keeps a mark as text, and then writes its own, leaves two.
        [0xEF, 0xBB, 0xBF, 0xEF, 0xBB, 0xBF, ..] => (Encoding::Utf8, 6),
        [0xEF, 0xBB, 0xBF, ..] => (Encoding::Utf8, 3),
        [0xFF, 0xFE, ..] => (Encoding::Utf16 { big_endian: false }, 2),
        [0xFE, 0xFF, ..] => (Encoding::Utf16 { big_endian: true }, 2),
        _ => (detect_unmarked(head), 0),
    })
}

/// Text has no zero bytes, except in UTF-16, where each ASCII character has one on the same side.
fn detect_unmarked(head: &[u8]) -> Encoding {
    let (pairs, _) = head[..head.len().min(256)].as_chunks::<2>();
    let big = pairs.iter().filter(|pair| matches!(pair, [0, 1..=255])).count();
    let little = pairs.iter().filter(|pair| matches!(pair, [1..=255, 0])).count();
    let (more, fewer) = (big.max(little), big.min(little));
    if more * 8 > pairs.len() && more > fewer * 4 {
        Encoding::Utf16 { big_endian: big > little }
    } else {
        Encoding::Ascii
    }
}

fn windows_1252(byte: u8) -> char {
    match byte {
        0x80..=0x9F => WINDOWS_1252[usize::from(byte - 0x80)],
        _ => char::from(byte),
    }
}

fn push(text: &mut Vec<u8>, character: char) {
    text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}
