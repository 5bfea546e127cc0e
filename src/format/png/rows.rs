//! Streams the pixels of a PNG that is neither interlaced nor packed.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use anyhow::Result;
use sirocco::{Format, inflate};

use super::filter::{LANES, PAETH, unfilter};
use crate::format::input::read_error;
use crate::format::stream::{PIECE_BYTES, swap_bytes};
use crate::format::{Data, Input};
use crate::memory::Buffer;
use crate::problem::damaged;

/// Very long rows are unfiltered fewer at a time, to stay within this.
const MOST_PIECE_BYTES: usize = 8 << 20;

/// `start` is where the first IDAT chunk is.
pub(super) fn stream(
    input: &Input,
    start: usize,
    mut height: usize,
    row_bytes: usize,
    pixel_bytes: usize,
    sample_bytes: usize,
) -> Result<Data> {
    let mut file = input.buffered();
    file.seek(SeekFrom::Start(start as u64))?;
    let chunks = BufReader::with_capacity(file.capacity(), Chunks { file, left: 0, crc: None });
    let mut lines = inflate::Reader::new(Format::Zlib, chunks);
    let (together, mut above) =
        ((MOST_PIECE_BYTES / row_bytes).clamp(1, LANES / pixel_bytes), Buffer::default());
    Ok(Data::stream(move |piece| {
        if height == 0 {
            // The checksums of the stream and of its last chunk come after the pixels.
            io::copy(&mut lines, &mut io::sink()).map_err(read_error)?;
            return io::copy(lines.get_mut(), &mut io::sink()).map(|_| false).map_err(read_error);
        }
        let count = PIECE_BYTES.div_ceil(row_bytes).next_multiple_of(together).min(height);
        height -= count;
        for rows in piece.set_len(count * row_bytes)?.chunks_mut(together * row_bytes) {
            let filters = &mut [0; LANES][..rows.len() / row_bytes];
            for (filter, row) in filters.chunks_mut(1).zip(rows.chunks_mut(row_bytes)) {
                lines.read_exact(filter).and_then(|()| lines.read_exact(row)).map_err(read_error)?;
            }
            if let Some(unknown) = filters.iter().find(|&&filter| filter > PAETH) {
                return Err(damaged(format!("a row has the unknown filter {unknown}")));
            }
            unfilter(filters, above.set_len(row_bytes)?, rows, pixel_bytes);
            above.copy_from_slice(&rows[rows.len() - row_bytes..]);
        }
        swap_bytes(piece, sample_bytes);
        Ok(true)
    }))
}

/// The contents of a run of IDAT chunks.
struct Chunks {
    file: BufReader<Input>,
    /// In the current chunk.
    left: usize,
    crc: Option<crc32fast::Hasher>,
}

impl Read for Chunks {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 {
            let mut word = || {
                let mut bytes = [0; 4];
                self.file.read_exact(&mut bytes).map(|()| bytes)
            };
            if let Some(crc) = self.crc.take()
                && crc.finalize().to_be_bytes() != word()?
            {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "its pixels have a wrong checksum"));
            }
            let (len, name) = (word()?, word()?);
            if &name != b"IDAT" {
                return self.file.seek_relative(-8).map(|()| 0);
            }
            self.left = u32::from_be_bytes(len) as usize;
            self.crc.insert(crc32fast::Hasher::new()).update(&name);
        }
        let len = to.len().min(self.left);
        self.file.read_exact(&mut to[..len])?;
        self.crc.iter_mut().for_each(|crc| crc.update(&to[..len]));
        self.left -= len;
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use png::{BitDepth, ColorType, Encoder, Filter};

    use crate::format::{Decoding, Input, open};

    #[test]
    fn every_filter_and_pixel_size_gives_back_what_the_png_crate_wrote() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let colours = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
            let filters = [
                Filter::NoFilter,
                Filter::Sub,
                Filter::Up,
                Filter::Avg,
                Filter::Paeth,
                Filter::Adaptive,
                Filter::Adaptive,
            ];
            let (colour, filter) = (random.choice(colours).unwrap(), random.choice(filters).unwrap());
            let (depth, size) = random.choice([(BitDepth::Eight, 1), (BitDepth::Sixteen, 2)]).unwrap();
            let [width, height] = [0; 2].map(|_| {
                let most = random.choice([4, 300]).unwrap();
                random.usize(1..most)
            });
            // Few values make ties, which the order of Paeth's tests has to settle.
            let most = random.choice([3, 255]).unwrap();
            let mut pixels: Vec<u8> =
                (0..width * height * colour.samples() * size).map(|_| random.u8(..=most)).collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut encoder = Encoder::new(&file, width as u32, height as u32);
            encoder.set_color(colour);
            encoder.set_depth(depth);
            encoder.set_compression(png::Compression::Fast);
            encoder.set_filter(filter);
            encoder.write_header().unwrap().write_image_data(&pixels).unwrap();
            pixels.chunks_mut(size).for_each(<[u8]>::reverse);
            let source = open(&Input::open(file.path(), 0).unwrap(), Decoding::default()).unwrap();
            let decoded = source.data.read_all(pixels.len()).unwrap();
            assert!(*decoded == pixels, "{width}x{height} {colour:?} {depth:?} {filter:?}");
        }
    }
}
