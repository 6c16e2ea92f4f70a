//! A project's own files, without what its tools have downloaded or built.

use std::collections::VecDeque;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

/// A run may be started in a home folder, and must not spend seconds on searching it.
const MOST_ENTRIES: usize = 20_000;

/// Whether it is a folder that may hold a user's own files.
pub(crate) fn is_searched(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    entry.file_type().is_ok_and(|kind| kind.is_dir())
        && !name.starts_with('.')
        && !["target", "node_modules", "vendor", "__pycache__"].contains(&&*name)
        && !entry.path().join("pyvenv.cfg").exists()
}

/// The files in `root` and beneath it, the nearest first. Of a huge tree it gives only the top.
pub(crate) fn nearest(root: &Path) -> Vec<PathBuf> {
    let (mut files, mut folders) = (Vec::new(), VecDeque::from([root.to_owned()]));
    let mut allowance = MOST_ENTRIES;
    while let Some(folder) = folders.pop_front().filter(|_| allowance > 0) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(allowance) {
            allowance -= 1;
            match is_searched(&entry) {
                true => folders.push_back(entry.path()),
                false => files.push(entry.path()),
            }
        }
    }
    files
}
