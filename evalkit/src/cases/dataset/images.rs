//! A row's `prompt_images`: files that the model is shown with the user's words.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use evalkit_providers::Image;
use serde_json::Value;

use super::json;
use crate::support::Problem;

/// The limit for all of a row's images together. No vendor accepts a larger request.
const MOST_BYTES: u64 = 20 << 20;

/// Reads one path or a list of them.
pub(super) fn read(field: &Value) -> Result<Vec<Image>, Problem> {
    let paths = match field {
        Value::String(list) if list.trim_start().starts_with('[') => {
            return read(&json::parse_embedded(list)?);
        }
        Value::Array(paths) => paths,
        path => std::slice::from_ref(path),
    };
    let mut room = MOST_BYTES;
    let load = |path: &Value| {
        let text = path.as_str().ok_or_else(|| format!("must be a path, not {}", json::kind(path)));
        let path = Path::new(text?.trim());
        load(path, &mut room)
            .map_err(|why| why.reworded(|why| format!("{}: {why}", path.display())))
    };
    paths.iter().map(load).collect()
}

fn load(path: &Path, room: &mut u64) -> Result<Image, Problem> {
    let mut bytes = Vec::new();
    File::open(path)?.take(*room + 1).read_to_end(&mut bytes)?;
    *room = room.checked_sub(bytes.len() as u64).ok_or_else(|| {
        let what = format!("the row's images are over the limit of {} MiB", MOST_BYTES >> 20);
        Problem::new(what).hint("scale them down")
    })?;
    // Vendors refuse an image that is not of the type it is sent as, and a path may name any file.
    let media_type = match &bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return Err(Problem::new("is not a PNG, JPEG, GIF or WebP image").hint("convert it")),
    };
    Ok(Image::from_bytes(media_type, &bytes))
}
