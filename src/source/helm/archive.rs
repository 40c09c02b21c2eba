//! A chart's archive, read in memory. helm gets the archive itself, once it has passed these bounds.

use std::io::{self, Read as _};

use super::Files;
use crate::source::Error;

/// For a chart with all its subcharts, as in helm.
const MAX_BYTES: u64 = 100 << 20;
/// Counted for each entry, so that neither many empty files nor deep nesting are free.
const ENTRY_BYTES: u64 = 4096;

/// By path below the chart's folder. `total` counts the bytes of all archives of one chart.
pub fn unpack(archive: &[u8], total: &mut u64) -> Result<Files, Error> {
    let mut files = Files::new();
    let mut read = || {
        let plain = flate2::read::GzDecoder::new(archive).take(2 * MAX_BYTES);
        for entry in tar::Archive::new(plain).entries()? {
            let mut entry = entry?;
            *total = total
                .saturating_add(entry.size())
                .saturating_add(ENTRY_BYTES);
            if *total > MAX_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let path = entry.path()?.to_string_lossy().replace('\\', "/");
            let path = crate::source::tree::clean(path.split_once('/').map_or("", |(_, it)| it));
            entry.read_to_end(files.entry(path).or_default())?;
        }
        Ok(())
    };
    match read().map_err(|error: io::Error| error.kind()) {
        Ok(()) if files.contains_key(super::CHART_FILE) => Ok(files),
        Err(io::ErrorKind::FileTooLarge) => Err(Error::new(
            "the chart unpacks to more than 100 MiB",
            "use a smaller one",
        )),
        _ => Err(Error::new(
            "the archive is no chart",
            "check the chart's name, and where it comes from",
        )),
    }
}
