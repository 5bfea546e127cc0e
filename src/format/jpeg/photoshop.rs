//! Photoshop's APP13 segments. They hold IPTC's captions and credits, and often a thumbnail.

const START: &[u8] = b"Photoshop 3.0\0";

/// The numbers of resources.
const IPTC: u16 = 0x0404;
const THUMBNAILS: [u16; 2] = [0x0409, 0x040c];
/// Second copies of EXIF and XMP, with thumbnails and orientations of their own.
const COPIES: [u16; 3] = [0x0422, 0x0423, 0x0424];

/// The contents of `segments` without their pictures, cut into segments of at most `longest` bytes.
pub(super) fn without_thumbnails<'a>(
    segments: impl Iterator<Item = &'a [u8]>,
    longest: usize,
) -> Vec<Vec<u8>> {
    // A resource may go on in the next segment.
    let all = segments.filter_map(|content| content.strip_prefix(START)).collect::<Vec<_>>().concat();
    let (mut rest, mut kept) = (&all[..], Vec::new());
    while let Some((number, head, content)) = next_resource(&mut rest) {
        let content = if number == IPTC { without_preview(content) } else { content.to_vec() };
        if !THUMBNAILS.contains(&number) && !COPIES.contains(&number) {
            let (len, padding) = ((content.len() as u32).to_be_bytes(), &[0][..content.len() % 2]);
            kept.extend([head, &len, &content, padding].concat());
        }
    }
    kept.chunks(longest - START.len()).map(|part| [START, part].concat()).collect()
}

/// Takes a resource's number, all that comes before its length, and its content.
fn next_resource<'a>(bytes: &mut &'a [u8]) -> Option<(u16, &'a [u8], &'a [u8])> {
    // A signature and the number are followed by a name. That and the content are padded to even sizes.
    let &[_, _, _, _, high, low, name_len] = bytes.first_chunk()?;
    let head = bytes.split_off(..(7 + usize::from(name_len)).next_multiple_of(2))?;
    let len = u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize;
    let content = bytes.split_off(..len)?;
    *bytes = bytes.get(len % 2..).unwrap_or_default();
    Some((u16::from_be_bytes([high, low]), head, content))
}

/// IPTC is a list of data sets: 0x1c, a record, a number, a length, and the content.
fn without_preview(mut iptc: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    // Only a picture needs the longer form of a length, which sets the highest bit.
    while let Some(&[0x1c, record, number, high @ ..0x80, low]) = iptc.first_chunk()
        && let Some(data_set) = iptc.split_off(..5 + usize::from(u16::from_be_bytes([high, low])))
    {
        let is_preview = record == 2 && (200..=202).contains(&number);
        kept.extend(if is_preview { &[] } else { data_set });
    }
    kept
}
