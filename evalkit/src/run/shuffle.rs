//! The seeded order in which `--settle` visits cases.
//!
//! Cases are sorted by a hash of their ids. So the order owes nothing to the file's, and a replay
//! finds the same cases first, even after the test is renamed or rows are added. Rows wait in a
//! nameless temporary file, and take 16 bytes of memory each.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::sync::Arc;

use serde_json::Value;

use crate::cases::dataset::Entry;
use crate::registry::Case;
use crate::support::{Problem, stable_hash};

/// Changing it would change which cases users have recorded.
const SEED: &str = "settle";

pub(super) type Cases = Box<dyn Iterator<Item = Result<Option<Arc<Case>>, Problem>> + Send>;

pub(super) fn rank(id: &str) -> u64 {
    stable_hash(&[SEED, id])
}

/// A dataset's rows in that order. Every figure rests on there being `planned` of them.
pub(super) fn rows(rows: Cases, planned: u64) -> Result<Cases, Problem> {
    let mut file = BufWriter::new(tempfile::tempfile().map_err(unusable)?);
    let (mut order, mut offset) = (Vec::with_capacity(planned as usize), 0);
    for case in rows {
        let Some(case) = case? else { continue };
        let line = serde_json::to_vec(&(&case.id, case.from_table, &case.fields));
        let line = line.map_err(Problem::new)?;
        file.write_all(&line).and_then(|()| file.write_all(b"\n")).map_err(unusable)?;
        order.push((rank(&case.id), offset));
        offset += line.len() as u64 + 1;
    }
    if order.len() as u64 != planned {
        return Err(Problem::new("the cases changed during the run"));
    }
    order.sort_unstable();
    let file = file.into_inner().map_err(|error| unusable(error.into_error()))?;
    let mut file = BufReader::with_capacity(1024, file);
    let cases = order.into_iter().map(move |(_, offset)| read(&mut file, offset).map_err(unusable));
    Ok(Box::new(cases.map(|case| Ok(Some(Arc::new(case?))))))
}

fn read(file: &mut BufReader<File>, offset: u64) -> io::Result<Case> {
    let mut line = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.read_until(b'\n', &mut line)?;
    let (id, from_table, fields): (String, bool, Value) = serde_json::from_slice(&line)?;
    Ok(Entry { id, line: 0, fields, from_table }.into())
}

fn unusable(error: io::Error) -> Problem {
    let folder = std::env::temp_dir();
    Problem::new(format!("cannot shuffle the cases in {}: {error}", folder.display()))
        .hint("make room there, or name another folder in TMPDIR")
}
