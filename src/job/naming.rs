//! Names a tensor's axes, where its shape leaves no doubt about them.

use anyhow::Result;

use crate::image::{Info, Kind, Layout};
use crate::problem::refuse;
use crate::text::shape_text;

/// A first or last axis no longer than this may well be channels.
const MOST_COLOURS: usize = 4;

/// The layout of a tensor that the user has given none. `three_axes` says whether the settings name three.
pub(super) fn default_layout(shape: &[usize], three_axes: bool, reference: Option<&Info>) -> Result<Layout> {
    let text = shape_text(shape);
    if let Some(reference) = reference.filter(|reference| reference.kind == Kind::Volume) {
        let [i, j, k] = reference.volume_lengths();
        check_order(shape, [i, j, k])?;
        if shape.len() == 4 && (k > 1 || shape[3] == 1) {
            return Ok(Layout::of("CDHW"));
        }
    }
    Ok(Layout::of(match shape {
        [_] => "W",
        [_, _] => "HW",
        [_, _, _] if three_axes => "DHW",
        &[first, _, last] if last <= MOST_COLOURS && first > MOST_COLOURS => "HWC",
        &[first, _, last] if first <= MOST_COLOURS && last > MOST_COLOURS => "CHW",
        [_, _, _] => {
            refuse!("its shape {text} could be a picture, a volume or a batch of signals"; "add `layout=chw`, hwc, dhw or ncw")
        }
        [_, (16..), (16..), 1 | 3 | 4] => {
            refuse!("its shape {text} looks like channels last, and the default is NCHW"; "add `layout=nhwc`, or `layout=nchw`")
        }
        [_, _, _, _] => "NCHW",
        [_, _, _, _, _] => "NCDHW",
        _ => {
            refuse!("it has {} axes, and upsamp takes 1 to 5", shape.len(); "reshape it first, merging its batch axes")
        }
    }))
}

/// A tensor is taken to end in i, j and k. Refuses one whose shape suggests another order, since it
/// would be stretched onto the reference without a sign.
fn check_order(shape: &[usize], [i, j, k]: [usize; 3]) -> Result<()> {
    let text = shape_text(shape);
    let (wanted, reversed): (&[usize], &[usize]) = match shape.len() {
        2 if k == 1 => (&[i, j], &[j, i]),
        _ => (&[i, j, k], &[k, j, i]),
    };
    let Some(leading) = shape.len().checked_sub(wanted.len()).and_then(|count| ["", "c", "nc"].get(count))
    else {
        return Ok(());
    };
    let (own, other) = (&"ijk"[..wanted.len()], &"kji"[3 - wanted.len()..]);
    if shape.ends_with(wanted) {
        return Ok(());
    } else if shape.ends_with(reversed) {
        refuse!("its shape {text} is the reference's reversed, as SimpleITK and nnU-Net order their arrays";
            "add `layout={leading}{other}` if that is its order, or `layout={leading}{own}` if it is nibabel's");
    }
    if let &[first, .., last] = shape
        && shape.len() == 4
        && (shape.starts_with(wanted)
            || shape.starts_with(reversed)
            || last <= MOST_COLOURS && MOST_COLOURS < first.min(k))
    {
        refuse!("its shape {text} looks like channels last, and the default is CxIxJxK"; "add `layout=ijkc`, kjic, cijk or ckji");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Axes;
    use crate::job::error::Error;
    use crate::sample::DType;

    #[test]
    fn a_reference_names_a_tensors_axes_unless_their_order_is_in_doubt() {
        let reference = Info::new(Kind::Volume, DType::U8, Axes::volume(&[40, 36, 20], 1));
        let layout = |shape: &[usize]| match default_layout(shape, true, Some(&reference)) {
            Ok(layout) => layout.to_string(),
            Err(error) => Error::new(&error).to_string(),
        };
        assert_eq!(
            [&[20, 18, 10][..], &[3, 20, 18, 10], &[1, 3, 40, 36, 20]].map(layout),
            ["dhw", "cdhw", "ncdhw"]
        );
        assert!(
            layout(&[20, 36, 40]).contains("layout=kji") && layout(&[5, 20, 36, 40]).contains("layout=ckji")
        );
        assert!(layout(&[40, 36, 20, 9]).contains("ijkc") && layout(&[20, 18, 10, 3]).contains("ijkc"));
    }
}
