//! Writes files so that a crash loses nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::Problem;

/// A hidden file in `folder`, removed when it is dropped, whose name ends with `suffix`. It has the
/// permissions of any new file, so that it can take the place of one.
pub(crate) fn draft_in(folder: &Path, suffix: &str) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().suffix(suffix).make_in(folder, |path| File::create_new(path))
}

/// Finds out whether files could be made in `folder`, without making it.
pub(crate) fn check_writable(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    draft_in(nearest, ".tmp")?.as_file().write_all(b"\n")
}

/// Replaces `path` with what `fill` writes, wholly or not at all.
pub(crate) fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let draft = draft_in(folder, ".tmp")?;
    let mut writer = BufWriter::new(draft.as_file());
    fill(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    Ok(draft.into_temp_path().persist(path)?)
}

/// Refuses to write output over a file that holds anything else, such as a dataset. Earlier output
/// is known by having one of `openings`.
pub(crate) fn check_replaceable(path: &Path, openings: &[&str]) -> Result<(), Problem> {
    // Reading a pipe or a device would wait, and writing to one loses nothing.
    if !fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0) {
        return Ok(());
    }
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    let opens = |opening: &&str| start.trim_ascii_start().starts_with(opening.as_bytes());
    if read.is_ok() && openings.iter().any(opens) {
        return Ok(());
    }
    let problem = Problem::new("this file is not earlier output, so it was not replaced");
    Err(problem.hint("name another file, or remove this one first").in_file(path))
}

/// Waits for other processes that lock `folder`, and keeps them out, where the system can.
pub(crate) fn lock_folder(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.lock().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_is_like_any_new_file_and_a_failure_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let [plain, replaced] = ["plain", "replaced"].map(|name| folder.path().join(name));
        fs::write(&plain, "").unwrap();
        write_atomically(&replaced, |file| file.write_all(b"kept")).unwrap();
        write_atomically(&replaced, |_| Err(io::ErrorKind::StorageFull.into())).unwrap_err();
        let permissions = |path| fs::metadata(path).unwrap().permissions();
        assert_eq!(permissions(&replaced), permissions(&plain));
        assert_eq!(fs::read(&replaced).unwrap(), b"kept");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
