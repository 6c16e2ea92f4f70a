//! Writes files so that a crash loses nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Finds out whether files could be made in `folder`, without making it.
pub(crate) fn check_writable(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let probe = nearest.join(format!(".evalkit-{}.tmp", std::process::id()));
    let written = fs::write(&probe, "\n");
    let _ = fs::remove_file(&probe);
    written
}

/// Replaces `path` with what `fill` writes, wholly or not at all.
pub(crate) fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = path.with_file_name(format!(".{name}.{}.tmp", std::process::id()));
    let written = File::create(&draft).and_then(|file| {
        let mut writer = BufWriter::new(file);
        fill(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        fs::rename(&draft, path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}
