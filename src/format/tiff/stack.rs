//! What any description says of a stack, and how its samples get into the stream's order.

use anyhow::Result;

use super::pixels::{self, Options, Page, PageShape};
use crate::format::{Data, Input};
use crate::image::{Axes, Axis, Info, Layout, Reorder, Role, Space};
use crate::problem::refuse;

/// The name of an axis of pages whose meaning the file does not state.
pub(super) const UNNAMED: char = 'P';
/// The name of the axis along which a file holds several images of one shape.
pub(super) const SERIES: char = 'R';

#[derive(Default)]
pub(super) struct Stack {
    pub pages: Vec<Page>,
    /// Slowest first, as the samples of `pages` lie end to end.
    pub axes: Vec<Axis>,
    /// Whether `axes` have the planes of a planar page before its rows, and not after its columns.
    pub planes_come_first: bool,
    /// The order that users see, where it is not that of `axes`.
    pub shown_as: Option<&'static str>,
    pub space: Option<Space>,
    pub time_step: Option<f64>,
    pub channel_names: Vec<String>,
    pub calibration: Option<[f64; 2]>,
}

impl Stack {
    /// `leading` are the axes of the pages. Those of length 1 are left out, as tifffile does.
    pub(super) fn of_pages(pages: Vec<Page>, leading: impl IntoIterator<Item = Axis>) -> Self {
        let PageShape { width, height, depth, channels, .. } = pages[0].shape;
        let mut axes: Vec<Axis> = leading.into_iter().filter(|axis| axis.len > 1).collect();
        if depth > 1 {
            axes.iter_mut().filter(|axis| axis.name == 'D').for_each(|axis| axis.name = UNNAMED);
            axes.push(Axis::new('D', depth));
        }
        axes.extend([Axis::new('H', height), Axis::new('W', width)]);
        axes.extend((channels > 1).then(|| Axis::new('S', channels)));
        Self { pages, axes, ..Self::default() }
    }

    /// With one axis of pages there is nothing else that a third number could mean, so it is the depth.
    pub(super) fn undescribed(pages: Vec<Page>) -> Self {
        let depth = Axis::new('D', pages.len());
        Self::of_pages(pages, [depth])
    }

    /// Puts the user's names in place of the file's.
    pub(super) fn rename(&mut self, layout: &Layout) -> Result<()> {
        self.axes = layout.axes(&self.axes.iter().map(|axis| axis.len).collect::<Vec<_>>())?;
        self.shown_as = None;
        if !self.axes.iter().any(|axis| axis.name == 'H') {
            refuse!("`layout={layout}` does not name a TIFF's rows and columns"; "name them y and x, as in zcyx");
        }
        Ok(())
    }

    /// The name of the axis that the samples of a page's pixel make up, if they make up one.
    pub(super) fn pixel_axis(&self) -> Option<char> {
        let last = self.axes.last().filter(|axis| axis.role() == Role::Channel);
        last.filter(|axis| axis.len == self.pages[0].shape.channels).map(|axis| axis.name)
    }

    /// Makes planes that are no colours into pages of their own, and has those that are come last.
    pub(super) fn settle_planes(&mut self) {
        if !std::mem::take(&mut self.planes_come_first) {
            return;
        }
        let PageShape { channels, depth, .. } = self.pages[0].shape;
        let place = self.axes.len().saturating_sub(if depth > 1 { 4 } else { 3 });
        if self.axes[place] == Axis::new('S', channels) {
            self.axes[place..].rotate_left(1);
        } else {
            self.pages =
                self.pages.iter().flat_map(|page| (0..channels).map(|plane| page.sample(plane))).collect();
        }
    }

    /// The image's axes.
    pub(super) fn axes(&self) -> Axes {
        arranged(&self.axes, self.shown_as).0
    }

    /// For each page of the stream, the page of the file. None if samples must move within pages.
    fn page_order(&self) -> Option<impl Fn(usize) -> usize> {
        let PageShape { depth, height, width, channels, .. } = self.pages[0].shape;
        arranged(&self.axes, self.shown_as).1.of_pages(depth * height * width * channels)
    }

    /// Pages can be read in any order, so mostly nothing has to be held.
    pub(super) fn streams(&self) -> bool {
        self.page_order().is_some()
    }

    /// The samples, in the stream's order.
    pub(super) fn read(&self, input: &Input, options: Options) -> Result<Data> {
        let Some(source) = self.page_order() else {
            let reorder = arranged(&self.axes, self.shown_as).1;
            return Ok(pixels::read(input, self.pages.clone(), options)?
                .reordered(&reorder, self.pages[0].shape.dtype));
        };
        pixels::read(
            input,
            (0..self.pages.len()).map(|nth| self.pages[source(nth)].clone()).collect(),
            options,
        )
    }
}

/// The axes as users will see them, and how samples that lie along `stored` get into the stream's order.
/// An order that pages cannot have, such as XYZ, becomes one that they can.
fn arranged(stored: &[Axis], shown_as: Option<&str>) -> (Axes, Reorder) {
    let is_in_pixel = |place: usize| place + 1 == stored.len() && stored[place].role() == Role::Channel;
    let mut shown: Vec<usize> = (0..stored.len()).collect();
    shown.sort_by_key(|&place| match shown_as {
        Some(names) => names.find(stored[place].name),
        None if is_in_pixel(place) => Some(2),
        None => "HW".find(stored[place].name),
    });
    let has_other_channels = stored.iter().any(|axis| axis.name == 'C');
    let named =
        |axis: Axis| if axis.name == 'S' && !has_other_channels { Axis::new('C', axis.len) } else { axis };
    let axes = Axes::gathered(&shown.iter().map(|&place| named(stored[place])).collect::<Vec<_>>());
    let order = axes.reorder_from_shown().order.into_iter().map(|place| shown[place]).collect();
    (axes, Reorder::permutation(stored.iter().map(|axis| axis.len).collect(), order))
}

/// The axes of an image that run from page to page, in the file's order.
pub(super) fn page_axes(info: &Info) -> Vec<Axis> {
    info.axes().into_iter().take_while(|axis| axis.name != 'H').collect()
}

/// The length of the axis of pages that is called `name`, or 1.
pub(super) fn pages_along(info: &Info, name: char) -> usize {
    page_axes(info).iter().find(|axis| axis.name == name).map_or(1, |axis| axis.len)
}

/// For the units of time of ImageJ and OME.
pub(super) fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "s" | "sec" | "second" | "seconds" => 1.0,
        "ms" | "msec" => 1e-3,
        "us" | "usec" | "\u{b5}s" => 1e-6,
        "ns" => 1e-9,
        "min" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86400.0,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_order_of_axes_streams_as_planes_depth_rows_and_columns() {
        let arrange = |names: &str| {
            let (axes, reorder) =
                arranged(&names.chars().map(|name| Axis::new(name, 2)).collect::<Vec<_>>(), None);
            (axes.shown().iter().map(|axis| axis.name).collect::<String>(), reorder.order)
        };
        assert_eq!(arrange("DCHW"), ("DCHW".into(), vec![1, 0, 2, 3]));
        assert_eq!(arrange("TDHWS"), ("TDHWC".into(), vec![0, 1, 2, 3, 4]));
        assert_eq!(arrange("WHD"), ("DHW".into(), vec![2, 1, 0]));
    }
}
