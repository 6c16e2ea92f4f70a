//! Writes files so that a crash loses nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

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
