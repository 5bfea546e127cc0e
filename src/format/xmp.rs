//! XMP that stays true after a resize.

use memchr::memmem;
use roxmltree::Document;

use crate::image::Info;

const GAIN_MAP: &str = "http://ns.adobe.com/hdr-gain-map/1.0/";

/// The properties that hold another picture, or list one that is not written: each namespace, with
/// how their names start.
const OTHER_PICTURES: [(&str, &str); 11] = [
    (GAIN_MAP, ""),
    ("http://ns.apple.com/HDRGainMap/1.0/", ""),
    ("http://ns.google.com/photos/1.0/container/", ""),
    ("http://ns.google.com/photos/dd/1.0/device/", ""),
    ("http://ns.google.com/photos/1.0/image/", ""),
    ("http://ns.google.com/photos/1.0/depthmap/", ""),
    ("http://ns.google.com/photos/1.0/camera/", "MotionPhoto"),
    ("http://ns.google.com/photos/1.0/camera/", "MicroVideo"),
    ("http://ns.adobe.com/xmp/note/", "HasExtendedXMP"),
    ("http://ns.adobe.com/xap/1.0/", "Thumbnails"),
    ("http://ns.adobe.com/xap/1.0/g/img/", ""),
];
const PROFILE_NAME: (&str, &str) = ("http://ns.adobe.com/photoshop/1.0/", "ICCProfile");

pub(super) fn names_gain_map(xmp: &[u8]) -> bool {
    mentions(xmp, GAIN_MAP)
}

fn mentions(xmp: &[u8], text: &str) -> bool {
    memmem::find(xmp, text.as_bytes()).is_some()
}

/// The XMP to write, if any.
pub(super) fn to_write(info: &Info) -> Option<Vec<u8>> {
    refreshed(info.metadata.xmp.as_ref()?, info)
}

/// None if `xmp` speaks of another picture, and is too malformed for that to be taken out.
pub(super) fn refreshed(xmp: &[u8], info: &Info) -> Option<Vec<u8>> {
    let mut stale = OTHER_PICTURES.to_vec();
    stale.extend(info.colour.profile.is_none().then_some(PROFILE_NAME));
    stale.retain(|(namespace, name)| mentions(xmp, namespace) && mentions(xmp, name));
    let mut fresh = if stale.is_empty() { xmp.to_vec() } else { without(xmp, &stale)? };
    set_orientation(&mut fresh, info.orientation.unwrap_or(1));
    Some(fresh)
}

/// A property is an element, or an attribute.
fn without(xmp: &[u8], properties: &[(&str, &str)]) -> Option<Vec<u8>> {
    let is_stale = |namespace: Option<&str>, name: &str| {
        properties.iter().any(|&(within, start)| namespace == Some(within) && name.starts_with(start))
    };
    let text = str::from_utf8(xmp).ok()?.trim_end_matches('\0');
    let mut stale = Vec::new();
    for node in Document::parse(text).ok()?.descendants() {
        stale.extend(is_stale(node.tag_name().namespace(), node.tag_name().name()).then(|| node.range()));
        let attributes =
            node.attributes().filter(|attribute| is_stale(attribute.namespace(), attribute.name()));
        stale.extend(attributes.map(|attribute| attribute.range()));
    }
    // The ranges start in order, and some lie within others.
    let (mut kept, mut from) = (Vec::new(), 0);
    for range in stale {
        kept.extend(xmp.get(from..range.start).unwrap_or_default());
        from = from.max(range.end);
    }
    kept.extend(&xmp[from..text.len()]);
    Some(kept)
}

/// XMP repeats EXIF's orientation, as an attribute or as an element.
fn set_orientation(xmp: &mut [u8], orientation: u8) {
    const KEY: &[u8] = b"tiff:Orientation";
    for start in memmem::find_iter(xmp, KEY).collect::<Vec<_>>() {
        if let Some(digit) = xmp[start + KEY.len()..].iter_mut().take(3).find(|byte| byte.is_ascii_digit()) {
            *digit = b'0' + orientation;
        }
    }
}
