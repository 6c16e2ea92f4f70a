//! Redacts what is written or read piece by piece.

use std::borrow::Cow;

use super::known;

/// How much of the end of an output is kept.
const KEPT_BYTES: usize = 64 << 10;

/// How far after a cut a secret that it would split is looked for.
const LONGEST_SECRET: usize = 16 << 10;

/// The end of a program's output. It never begins inside a secret, whose rest nothing would recognise.
#[derive(Default)]
pub(crate) struct Tail(Vec<u8>);

impl Tail {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
        let cut = self.0.len().saturating_sub(KEPT_BYTES);
        if cut > 0 {
            let secrets = known::find(&self.0[..cut + LONGEST_SECRET]);
            let mut places = secrets.into_iter().map(|secret| secret.place);
            let split = places.find(|secret| secret.start < cut && cut < secret.end);
            self.0.drain(..split.map_or(cut, |secret| secret.end));
        }
    }

    /// It is not redacted yet.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

/// Redacts each piece that is written to it. `write!` and serde write a value in one piece.
#[cfg(feature = "cli")]
pub(crate) struct Redacting<W>(pub(crate) W);

#[cfg(feature = "cli")]
impl<W: std::io::Write> std::io::Write for Redacting<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let redacted = str::from_utf8(bytes).map(known::redact);
        self.0.write_all(redacted.as_ref().map_or(bytes, |text| text.as_bytes()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
