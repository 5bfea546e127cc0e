//! Finds the pages that belong to the image: not its thumbnails, nor its transparency masks.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::pixels::Page;
use crate::format::Input;
use crate::format::ifd::{Directory, DirectoryReader, tag};
use crate::memory;
use crate::problem::{damaged, refuse};

/// The bits of NewSubfileType for a reduced copy and for a transparency mask.
const NOT_THE_IMAGE: u32 = 0b101;

pub(super) struct Listed {
    pub page: Page,
    /// Its place among all of the file's directories.
    pub number: usize,
    pub description: Option<String>,
}

/// The directory of the first page, and all pages. There is at least one, and they are all alike.
pub(super) fn list(input: &Input, reader: &DirectoryReader) -> Result<(Directory, Vec<Listed>)> {
    let (mut first, mut pages) = (None, Vec::<Listed>::new());
    let (mut seen, mut at) = (HashSet::new(), reader.first);
    let listed = |directory: &Directory, number| {
        directory.check_intact(&[tag::DESCRIPTION])?;
        let page = Page::of(directory, input, reader.big_endian)?;
        anyhow::Ok(Listed { page, number, description: directory.text(tag::DESCRIPTION) })
    };
    while at != 0 {
        ensure!(seen.insert(at), damaged("its pages form a loop"));
        let directory = reader.directory(at)?;
        at = directory.next;
        if directory.number(tag::SUBFILE_TYPE).is_none_or(|kind| kind as u32 & NOT_THE_IMAGE == 0) {
            pages.push(listed(&directory, seen.len() - 1)?);
            first.get_or_insert(directory);
        }
    }
    let Some(first) = first else { return lone_thumbnail(reader, listed) };
    if let Some(other) = pages.iter().find(|other| other.page.shape != pages[0].page.shape) {
        refuse!("page {} differs from the first in size or type, so it holds several pictures or series, and not one stack", other.number + 1;
            "split it with tiffsplit or bfconvert, and resize the parts");
    }
    Ok((first, pages))
}

/// A page that was split from a pyramid still calls itself a reduced copy. A camera's raw file also
/// starts with one, but has the real picture below it.
fn lone_thumbnail(
    reader: &DirectoryReader,
    listed: impl Fn(&Directory, usize) -> Result<Listed>,
) -> Result<(Directory, Vec<Listed>)> {
    let directory = reader.directory(reader.first)?;
    if directory.get(tag::SUB_DIRECTORIES).is_some() {
        refuse!("its only page is a thumbnail, as in a camera's raw file"; "develop it to a plain TIFF first");
    }
    let pages = vec![listed(&directory, 0)?];
    Ok((directory, pages))
}

/// `count` pages that lie end to end behind the directory of the first, as in all of ImageJ's stacks over 4 GB.
pub(super) fn behind_one_directory(first: &Page, count: usize) -> Result<Vec<Page>> {
    // The file must vouch for the last before the list is allocated.
    first.following(count - 1)?;
    let mut pages = memory::with_capacity(count)?;
    (0..count).try_for_each(|nth| first.following(nth).map(|page| pages.push(page)))?;
    Ok(pages)
}
