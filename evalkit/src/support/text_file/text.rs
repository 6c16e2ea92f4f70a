//! The one place where a file's bytes become text.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Cursor, Read, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::support::{Problem, lock};

const BLOCK: u64 = 64 << 10;
const MARK: &[u8] = "\u{feff}".as_bytes();

/// The most text that is held in memory at once.
const MAX_WHOLE_FILE: u64 = 256 << 20;

/// A file as a stream of UTF-8, without a byte-order mark, in which CRLF and CR have become `\n`.
///
/// ASCII is the same in every code page, so the encoding is detected at the first line that is not
/// ASCII, however late it comes. An invalid byte in a UTF-8 file is passed on unchanged, so that
/// the reader can report it with its line number.
pub(crate) struct Text {
    path: PathBuf,
    source: Box<dyn Read + Send>,
    /// How many lines were read, until the encoding is named.
    ascii_lines: Option<u64>,
    block: Vec<u8>,
    consumed: usize,
    after_cr: bool,
}

impl Text {
    pub(crate) fn new(bytes: impl Read + Send + 'static, path: &Path) -> Self {
        let source = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes));
        let (path, block) = (path.to_owned(), Vec::new());
        Self { path, source, ascii_lines: Some(0), block, consumed: 0, after_cr: false }
    }

    /// All the text that has not been consumed.
    pub(crate) fn read_rest(mut self) -> Result<String, Problem> {
        self.refuse_binary()?;
        let mut bytes = Vec::new();
        if self.take(MAX_WHOLE_FILE + 1).read_to_end(&mut bytes)? as u64 > MAX_WHOLE_FILE {
            return Err(
                format!("the file is over the limit of {} MiB", MAX_WHOLE_FILE >> 20).into()
            );
        }
        String::from_utf8(bytes).map_err(|error| {
            stray_byte().at(1 + line_ends(&error.as_bytes()[..error.utf8_error().valid_up_to()]))
        })
    }

    /// UTF-32, and UTF-16 without its mark, are refused here too.
    pub(crate) fn refuse_binary(&mut self) -> Result<(), Problem> {
        let head = self.fill_buf()?;
        let Some(zero) = head.iter().position(|byte| *byte == 0) else { return Ok(()) };
        let problem = Problem::new("this is not a text file: it holds a zero byte");
        Err(problem
            .hint("if it is UTF-16 or UTF-32, save it as UTF-8")
            .at(1 + line_ends(&head[..zero])))
    }

    /// Says how the file was read, once however often it is opened. It goes straight to standard
    /// error, since `dataset::load` and the like have no other way to the user.
    pub(super) fn warn(&self, problem: Problem) {
        static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let path = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        if lock(&WARNED).insert(path.display().to_string()) {
            let _ = writeln!(io::stderr(), "warning: {}", problem.in_file(&self.path));
        }
    }

    /// Adds to `block`, and says whether there was anything to add.
    fn read_more(&mut self) -> io::Result<bool> {
        let before = self.block.len();
        let read = self.source.by_ref().take(BLOCK).read_to_end(&mut self.block);
        // What came before a failure, such as the cut in a gzip file, is still worth reading.
        // The source fails again when it is next asked.
        if self.block.len() > before { Ok(true) } else { read.map(|_| false) }
    }

    /// Detects the file's encoding, given that `block[first]` is its first byte that is not ASCII.
    /// For UTF-8 it returns `None`. Otherwise it puts a decoder in front of the source, and returns
    /// the encoding's name.
    fn name_encoding(&mut self, first: usize) -> io::Result<Option<&'static str>> {
        let is_last = !self.read_more().unwrap_or(true);
        let length = self.block[first..].iter().position(|byte| b"\r\n".contains(byte));
        let (line, rest) = self.block.split_at(length.map_or(self.block.len(), |n| first + n + 1));
        // Without the hint of a Western country, short Western texts are taken for other languages.
        let guess = |detector: &EncodingDetector| detector.guess(Some(b"de"), Utf8Detection::Allow);
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(line, is_last && rest.is_empty());
        // UTF-8 is decided from this one line, so that an invalid byte in a later line cannot make
        // the whole file be decoded as something else.
        if guess(&detector).name() == "UTF-8" || line.starts_with(MARK) {
            let marks = self.block.len() - without_mark(&self.block).len();
            self.block.drain(..marks);
            return Ok(None);
        }
        if !rest.is_empty() {
            detector.feed(rest, is_last);
        }
        let encoding = guess(&detector);
        let unread = mem::replace(&mut self.source, Box::new(io::empty()));
        let bytes = Cursor::new(mem::take(&mut self.block)).chain(unread);
        self.source =
            Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes));
        self.read_more().map(|_| Some(encoding.name()))
    }

    /// Returns whether the file went on.
    fn next_block(&mut self) -> io::Result<bool> {
        self.block.clear();
        self.consumed = 0;
        let goes_on = self.read_more()?;
        if let Some(lines) = self.ascii_lines.take_if(|_| !self.block.is_ascii()) {
            let first = self.block.iter().take_while(|byte| byte.is_ascii()).count();
            let line = 1 + lines + line_ends(&self.block[..first]);
            if let Some(name) = self.name_encoding(first)? {
                let what = format!("this is not UTF-8, so the file was read as {name}");
                self.warn(Problem::new(what).at(line));
            }
        }
        if self.after_cr || memchr::memchr(b'\r', &self.block).is_some() {
            self.block.retain_mut(|byte| {
                let ends_crlf = self.after_cr && *byte == b'\n';
                self.after_cr = *byte == b'\r';
                if self.after_cr {
                    *byte = b'\n';
                }
                !ends_crlf
            });
        }
        self.ascii_lines = self.ascii_lines.map(|lines| lines + line_ends(&self.block));
        Ok(goes_on)
    }
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.block.len() && self.next_block()? {}
        Ok(&self.block[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed = (self.consumed + amount).min(self.block.len());
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

/// `bytes` without the byte-order mark that some editors add, some of them twice.
pub(crate) fn without_mark(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix(MARK) {
        bytes = rest;
    }
    bytes
}

pub(super) fn stray_byte() -> Problem {
    Problem::new("this line is not UTF-8, though the file began as UTF-8")
        .hint("type its accents and symbols again, and save the file as UTF-8")
}

fn line_ends(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
