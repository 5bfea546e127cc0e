//! What ImageJ, OME and tifffile write in the description of a stack's first page.

use crate::format::picture::Stack;

/// The order of a stack's pages, and the size of its pixels where the description alone has it.
pub(super) struct Description {
    pub stack: Stack,
    /// The number of pages that the description claims.
    pub pages: Option<usize>,
    /// How many pages apart channels, slices and frames are.
    strides: [usize; 3],
    lengths: [usize; 3],
    pub pixel_size: Option<[f64; 2]>,
}

impl Description {
    /// None for free text.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let after = |key: &str, end: &[char]| text.split_once(key)?.1.split(end).next().map(str::to_owned);
        let mut stack = Stack::default();
        let mut pixel_size = None;
        let (order, lengths): (String, [Option<String>; 3]) = if text.starts_with("ImageJ=") {
            let value = |key: &str| after(&format!("\n{key}="), &['\n', '\0']);
            (stack.spacing, stack.unit) =
                (value("spacing").and_then(|size| size.parse().ok()), value("unit"));
            let kept = |line: &&str| {
                ["mode=", "finterval=", "fps=", "tunit=", "zunit=", "yunit="]
                    .iter()
                    .any(|key| line.starts_with(key))
            };
            stack.settings = text.trim_end_matches('\0').lines().filter(kept).map(str::to_owned).collect();
            let slices = value("slices")
                .or_else(|| value("images").filter(|_| value("channels").or(value("frames")).is_none()));
            ("CZT".to_owned(), [value("channels"), slices, value("frames")])
        } else if text.contains("<OME") {
            let value = |key: &str| after(&format!(" {key}=\""), &['"']);
            let size = |axis: &str| value(&format!("PhysicalSize{axis}"))?.parse::<f64>().ok();
            pixel_size = size("X").zip(size("Y")).map(Into::into);
            stack.spacing = size("Z");
            stack.unit = pixel_size.map(|_| {
                value("PhysicalSizeXUnit").filter(|unit| unit.is_ascii()).unwrap_or("micron".to_owned())
            });
            // The channels of an RGB picture share a page.
            let channels =
                value("SizeC").filter(|_| value("SamplesPerPixel").is_none_or(|samples| samples == "1"));
            (value("DimensionOrder")?.replace("XY", ""), [channels, value("SizeZ"), value("SizeT")])
        } else {
            let shape: serde_json::Value = serde_json::from_str(text.trim_end_matches('\0')).ok()?;
            let axes = shape["axes"].as_str().unwrap_or_default();
            let length =
                |name: char| Some(shape.get("shape")?.get(axes.split_once('Y')?.0.find(name)?)?.to_string());
            shape.get("shape")?;
            (axes.chars().rev().collect(), ['C', 'Z', 'T'].map(length))
        };
        let stated = lengths.iter().any(Option::is_some) && !text.starts_with('{');
        let lengths = lengths.map(|length| {
            length
                .and_then(|length| length.parse::<u16>().ok())
                .map_or(1, |length| usize::from(length).max(1))
        });
        let (mut strides, mut stride) = ([0; 3], 1);
        for axis in order.chars().filter_map(|name| "CZT".find(name)).take(3) {
            (strides[axis], stride) = (stride, stride * lengths[axis]);
        }
        Some(Self { stack, pages: stated.then_some(stride), strides, lengths, pixel_size })
    }

    /// Puts the pages in ImageJ's order, if the description accounts for all of them.
    pub(super) fn arrange<T: Clone>(&mut self, pages: &mut Vec<T>) {
        let [channels, slices, frames] = self.lengths;
        if channels * slices * frames == pages.len() {
            let place = |n: usize| {
                n % channels * self.strides[0]
                    + n / channels % slices * self.strides[1]
                    + n / channels / slices * self.strides[2]
            };
            *pages = (0..pages.len()).map(|n| pages[place(n).min(pages.len() - 1)].clone()).collect();
            (self.stack.channels, self.stack.frames) =
                (Some(channels).filter(|&n| n > 1), Some(frames).filter(|&n| n > 1));
        }
    }
}

/// ImageJ's description, where there is something to say.
pub(super) fn describe(stack: &Stack, pages: usize) -> Option<String> {
    let (channels, frames) = (stack.channels.unwrap_or(1), stack.frames.unwrap_or(1));
    if channels * frames == 1 && stack.unit.is_none() && stack.spacing.is_none() {
        return None;
    }
    let mut lines = vec![format!("ImageJ=1.11a\nimages={pages}")];
    let lengths = [("channels", channels), ("slices", pages / channels / frames), ("frames", frames)];
    lines.extend(
        lengths.iter().filter(|(_, length)| *length > 1).map(|(key, length)| format!("{key}={length}")),
    );
    lines.extend((channels * frames > 1).then(|| "hyperstack=true".to_owned()));
    lines.extend(stack.unit.iter().map(|unit| format!("unit={unit}")));
    lines.extend(stack.spacing.iter().map(|spacing| format!("spacing={spacing}")));
    lines.extend(stack.settings.iter().cloned());
    Some(lines.join("\n") + "\n\0")
}
