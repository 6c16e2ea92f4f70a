//! Names that users give to runs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Store, StoreError, line};
#[cfg(any(test, feature = "cli"))]
use crate::support::files::write_atomically;

/// Each tag, with the id of the run that it names.
pub(crate) type Tags = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct TagFile {
    version: u32,
    tags: Tags,
}

impl Store {
    pub(crate) fn tags(&self) -> Result<Tags, StoreError> {
        let path = self.tag_file();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Tags::new()),
            read => read.map_err(StoreError::reading(&path))?,
        };
        line::versioned::<TagFile>(&path, &bytes).map(|file| file.tags)
    }

    /// Replaces all the tags.
    #[cfg(any(test, feature = "cli"))]
    pub(crate) fn save_tags(&self, tags: Tags) -> Result<(), StoreError> {
        let path = self.tag_file();
        let file = TagFile { version: 1, tags };
        write_atomically(&path, |out| {
            serde_json::to_writer_pretty(&mut *out, &file)?;
            writeln!(out)
        })
        .map_err(StoreError::writing(&path))
    }

    fn tag_file(&self) -> PathBuf {
        self.root.join("tags.json")
    }
}
