//! Groups records by key in bounded memory, by sorting batches onto disk and merging them.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

/// How much is held in memory before a batch goes to disk.
pub(super) const BATCH_BYTES: usize = 32 << 20;

/// What holding a record costs beside its bytes.
const RECORD_OVERHEAD: usize = 64;

type Record = (u128, Vec<u8>);

/// Collects records.
pub(super) struct Spill {
    batch: Vec<Record>,
    held: usize,
    limit: usize,
    /// The file, and where in it each sorted batch is.
    disk: Option<(Arc<File>, Vec<Range<u64>>)>,
}

impl Spill {
    pub(super) fn new(limit: usize) -> Self {
        Self { batch: Vec::new(), held: 0, limit, disk: None }
    }

    pub(super) fn push(&mut self, key: u128, mut record: Vec<u8>) -> io::Result<()> {
        record.shrink_to_fit();
        self.held += record.len() + RECORD_OVERHEAD;
        self.batch.push((key, record));
        if self.held > self.limit { self.write_batch() } else { Ok(()) }
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let (file, batches) = match &mut self.disk {
            Some(disk) => disk,
            none => none.insert((Arc::new(tempfile::tempfile()?), Vec::new())),
        };
        self.batch.sort_by_key(|(key, _)| *key);
        let mut writer = BufWriter::with_capacity(1 << 16, &**file);
        for (key, record) in self.batch.drain(..) {
            writer.write_all(&key.to_le_bytes())?;
            writer.write_all(&(record.len() as u64).to_le_bytes())?;
            writer.write_all(&record)?;
        }
        batches.push(batches.last().map_or(0, |last| last.end)..writer.stream_position()?);
        self.held = 0;
        Ok(())
    }

    /// The records with each key's together, in the order in which they came. Keys keep their
    /// order of arrival too, unless the disk was needed.
    pub(super) fn grouped(mut self) -> io::Result<Grouped> {
        if self.disk.is_some() {
            self.write_batch()?;
        }
        let mut arrival = HashMap::new();
        for (index, (key, _)) in self.batch.iter().enumerate() {
            arrival.entry(*key).or_insert(index);
        }
        self.batch.sort_by_cached_key(|(key, _)| arrival[key]);
        let held = self.batch.into_iter();
        let mut grouped = Grouped { held, batches: Vec::new(), heads: BinaryHeap::new() };
        if let Some((file, batches)) = self.disk {
            for (index, range) in batches.into_iter().enumerate() {
                grouped.batches.push(BufReader::new(Section { file: Arc::clone(&file), range }));
                grouped.advance(index)?;
            }
        }
        Ok(grouped)
    }
}

/// Gives the records back.
pub(super) struct Grouped {
    held: std::vec::IntoIter<Record>,
    batches: Vec<BufReader<Section>>,
    /// The next key of each batch.
    heads: BinaryHeap<Reverse<(u128, usize)>>,
}

impl Grouped {
    pub(super) fn next_key(&self) -> Option<u128> {
        let held = self.held.as_slice().first().map(|(key, _)| *key);
        held.or(self.heads.peek().map(|Reverse((key, _))| *key))
    }

    /// The next record, if it has this key.
    pub(super) fn next_of(&mut self, key: u128) -> io::Result<Option<Vec<u8>>> {
        if self.next_key() != Some(key) {
            return Ok(None);
        }
        let Some(Reverse((_, index))) = self.heads.pop() else {
            return Ok(self.held.next().map(|(_, record)| record));
        };
        let mut length = [0; 8];
        self.batches[index].read_exact(&mut length)?;
        let mut record = vec![0; u64::from_le_bytes(length) as usize];
        self.batches[index].read_exact(&mut record)?;
        self.advance(index)?;
        Ok(Some(record))
    }

    fn advance(&mut self, index: usize) -> io::Result<()> {
        if !self.batches[index].fill_buf()?.is_empty() {
            let mut key = [0; 16];
            self.batches[index].read_exact(&mut key)?;
            self.heads.push(Reverse((u128::from_le_bytes(key), index)));
        }
        Ok(())
    }
}

/// A byte range of the shared temporary file. It seeks before each read, because the other sections
/// move the file's position.
struct Section {
    file: Arc<File>,
    range: Range<u64>,
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.range.start))?;
        let read = (&*self.file).take(self.range.end - self.range.start).read(buffer)?;
        self.range.start += read as u64;
        Ok(read)
    }
}
