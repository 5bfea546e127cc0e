//! Finds the scans of a file, and checks that together they hold every bit of every coefficient once.

use anyhow::{Result, ensure};

use super::bitstream::Bitstream;
use super::frame::{Frame, unread};
use super::marker::{is_sof, read_to_scan, segments};
use super::scan::{Pass, Scan};
use super::tables::Tables;
use crate::format::Input;
use crate::problem::damaged;

/// Each scan costs buffers and a walk over the picture, however short it is. Encoders write about ten.
const MOST_SCANS: usize = 256;

/// `first` and the scans after it, up to the one that completes the picture. `tables` are those of `first`.
pub(super) fn all_scans(input: &Input, frame: &Frame, first: &Scan, tables: &Tables) -> Result<Vec<Scan>> {
    let mut progression = Progression(vec![[None; 64]; frame.components.len()]);
    let (mut scans, mut scan, mut tables) = (Vec::new(), first.clone(), tables.clone());
    loop {
        progression.add(&scan)?;
        if progression.is_complete() {
            scans.push(scan);
            return Ok(scans);
        }
        let end = Bitstream::new(input, &scan).find_end()?;
        scans.push(scan);
        ensure!(scans.len() < MOST_SCANS, unread(&format!("over {MOST_SCANS} scans")));
        let bytes = read_to_scan(input, end)?;
        let (found, len) = segments(&bytes).map_err(|_| damaged("its last scans are missing"))?;
        ensure!(!found.iter().any(|(marker, _)| is_sof(*marker)), damaged("it has two frame headers"));
        scan = Scan::parse(&found, end + len, frame, &mut tables)?;
    }
}

/// For each coefficient of each component, the lowest bit that a scan has held so far.
struct Progression(Vec<[Option<u8>; 64]>);

impl Progression {
    fn add(&mut self, scan: &Scan) -> Result<()> {
        let refines = matches!(scan.pass, Pass::DcRefinement | Pass::AcRefinement);
        let expected = refines.then_some(scan.low_bit + 1);
        for component in &scan.components {
            let band = &mut self.0[component.index][scan.band[0]..=scan.band[1]];
            ensure!(band.iter().all(|&bit| bit == expected), damaged("a scan is missing or repeated"));
            band.fill(Some(scan.low_bit));
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.0.as_flattened().iter().all(|&bit| bit == Some(0))
    }
}
