//! Finds the log files beneath a path, and opens them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use super::ImportError;
use super::limits::{GZIP_ALLOWANCE, GZIP_RATIO};
use crate::results::store::is_answers_folder;
use crate::support::text_file::Text;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

type Bytes = Box<dyn Read + Send>;

/// The files that `paths` name or hold, each once, a folder's in the order of their names.
pub(super) fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>, ImportError> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for root in paths {
        let (mut stack, mut holds_logs) = (vec![root.clone()], false);
        while let Some(path) = stack.pop() {
            let failed = |error| cannot_read(&path, error);
            let in_folder = path != *root;
            let metadata = fs::metadata(&path).map_err(failed)?;
            if in_folder && !metadata.is_dir() && !(metadata.is_file() && is_log(&path)) {
                continue;
            }
            // A stored run's trials hold these calls already.
            if is_answers_folder(&path) {
                continue;
            }
            // Links can lead in a circle, or to a file that was read already.
            let is_new = seen.insert(fs::canonicalize(&path).unwrap_or_else(|_| path.clone()));
            holds_logs |= !metadata.is_dir() || !is_new;
            if is_new && metadata.is_dir() {
                stack.extend(visible_entries(&path).map_err(failed)?.into_iter().rev());
            } else if is_new {
                files.push(path);
            }
        }
        if !holds_logs {
            let hint = "logs are JSON or JSON Lines files, which may be gzipped";
            return Err(ImportError::new(root, None, "the folder holds no log file", hint));
        }
    }
    Ok(files)
}

pub(super) fn cannot_read(path: &Path, error: io::Error) -> ImportError {
    let hint = "name a log file, or a folder of them, that you may read";
    ImportError::new(path, None, format!("cannot be read: {error}"), hint)
}

fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// Whether a file is a log, going by its name, as in `calls.jsonl.1`, or else by whether it starts
/// like JSON. A file that cannot be opened counts as a log, so that the error is reported.
fn is_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.split('.').skip(1).any(|part| matches!(part, "json" | "jsonl" | "ndjson" | "gz")) {
        return true;
    }
    let starts_as_json = || -> io::Result<bool> {
        let mut text = Text::new(open(path)?.0, path);
        let mut marks = text.fill_buf()?.iter().filter(|byte| !byte.is_ascii_whitespace());
        Ok(matches!([marks.next(), marks.next()], [Some(b'{' | b'['), Some(b'"' | b'{' | b'[')]))
    };
    starts_as_json().unwrap_or(true)
}

/// A file's bytes, unpacked, and whether they were gzipped.
pub(super) fn open(path: &Path) -> io::Result<(Bytes, bool)> {
    let mut file = BufReader::new(File::open(path)?);
    if !file.fill_buf()?.starts_with(GZIP_MAGIC) {
        return Ok((Box::new(file), false));
    }
    let packed = Arc::new(AtomicU64::new(0));
    let source = MultiGzDecoder::new(Counted { source: file, count: Arc::clone(&packed) });
    Ok((Box::new(Unpacked { source, packed, unpacked: 0, failure: None }), true))
}

struct Counted<R> {
    source: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        self.count.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}

/// Stops a gzip bomb. After a failure it fails again, where the decoder would report a clean end.
struct Unpacked<R> {
    source: R,
    packed: Arc<AtomicU64>,
    unpacked: u64,
    failure: Option<(io::ErrorKind, String)>,
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some((kind, message)) = &self.failure {
            return Err(io::Error::new(*kind, message.clone()));
        }
        let read = self.source.read(buffer).inspect_err(|error| {
            self.failure = Some((error.kind(), error.to_string()));
        })?;
        self.unpacked += read as u64;
        if self.unpacked > GZIP_ALLOWANCE.max(self.packed.load(Ordering::Relaxed) * GZIP_RATIO) {
            let message =
                format!("the gzip file unpacks past the limit of {GZIP_RATIO} times its size");
            self.failure = Some((io::ErrorKind::FileTooLarge, message));
        }
        Ok(read)
    }
}
