//! Run ids, such as `20260314-092653-24d7f1`: the time in UTC, then three hexadecimal digits of
//! milliseconds and three random ones.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use super::{Store, StoreError};
use crate::support::{stable_hash, time};

impl Store {
    /// An id that sorts after that of every stored run, even if the clock was set back.
    pub(crate) fn new_run_id(&self) -> String {
        // A store that cannot be listed is reported when the run is created.
        let newest = self.ids().unwrap_or_default().iter().rev().find_map(|id| time_of(id));
        let now = time::now_ms();
        id_at(newest.map_or(now, |newest| now.max(newest + 1)))
    }

    /// The id that all the processes of the nextest run `nextest_id` share. The first to ask
    /// chooses it.
    pub(crate) fn shared_run_id(&self, nextest_id: &str) -> Result<String, StoreError> {
        self.create_root()?;
        let path = self.claims().join(format!("{:016x}", stable_hash(&[nextest_id])));
        let claim = || -> io::Result<String> {
            fs::create_dir_all(self.claims())?;
            let mut file = File::options().read(true).append(true).create(true).open(&path)?;
            file.lock()?;
            let mut id = String::new();
            file.read_to_string(&mut id)?;
            if time_of(&id).is_none() {
                id = self.new_run_id();
                file.set_len(0)?;
                file.write_all(id.as_bytes())?;
            }
            Ok(id)
        };
        claim().map_err(StoreError::writing(&path))
    }

    /// The folder that says which run each nextest run became.
    pub(super) fn claims(&self) -> PathBuf {
        self.root.join("nextest")
    }
}

fn id_at(ms: i64) -> String {
    let time = time::in_utc(ms).unwrap_or_else(|| "9999-12-30T22:00:00Z".to_owned());
    let second = time[..19].replace(['-', ':'], "").replace('T', "-");
    format!("{second}-{:03x}{:03x}", ms.rem_euclid(1000), fastrand::u16(..0x1000))
}

/// The milliseconds since 1970 that an id stands for.
pub(super) fn time_of(id: &str) -> Option<i64> {
    let (second, rest) =
        id.rsplit_once('-').filter(|parts| (parts.0.len(), parts.1.len()) == (15, 6))?;
    let (date, time) = second.split_once('-')?;
    Some(
        time::read_epoch_ms(&format!("{date}T{time}"))?
            + i64::from_str_radix(rest.get(..3)?, 16).ok()?,
    )
}
