//! What is said of one file: a line for people, and a JSON object for scripts.

use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::image::{Frame, Info, Space};
use crate::job::{
    Error, Inspection, Label, Message, Operation, Placement, Remark, Report, StatedAffine, Status, Verdict,
};
use crate::text::{path_text, printable, shape_text, short};

#[derive(Default)]
pub(super) struct Record {
    pub summary: String,
    /// Printed on lines of their own.
    pub details: Vec<String>,
    pub fields: Map<String, Value>,
}

/// With settings spelled as flags.
pub(super) fn spelled(message: &Message) -> String {
    message.spell(|name, value| {
        format!("--{}{}", name.replace('_', "-"), value.map_or(String::new(), |value| format!(" {value}")))
    })
}

pub(super) fn status_name(result: &Result<Report, Error>) -> &'static str {
    match result.as_ref().map(|report| report.status) {
        Ok(Status::Done) => "done",
        Ok(Status::Planned) => "planned",
        Ok(Status::Skipped) => "skipped",
        Err(_) => "failed",
    }
}

impl Record {
    pub(super) fn json(self, input: &Path, output: Option<&Path>, status: &str, elapsed: Duration) -> String {
        let mut fields = Map::from_iter([("input".to_owned(), json!(path_text(input)))]);
        fields.extend(output.map(|output| ("output".to_owned(), json!(path_text(output)))));
        fields.insert("status".to_owned(), json!(status));
        fields.extend(self.fields);
        fields.insert("seconds".to_owned(), json!(elapsed.as_secs_f64()));
        Value::Object(fields).to_string()
    }

    pub(super) fn of_error(error: &Error) -> Self {
        let mut record = Self::default();
        record.set("error", spelled(error.cause()));
        record.set("fix", error.fix().map(spelled));
        record
    }

    /// `typed_mode` is the name that the user gave.
    pub(super) fn of_report(report: &Report, typed_mode: &str) -> Self {
        let mut record = Self::default();
        record.summary =
            [record.describe("input_", &report.input), record.describe("output_", &report.output)]
                .join(" -> ");
        record.add_operation(&report.operation, typed_mode);
        if let Some(Placement { scale, offset }) = &report.placement {
            record.set("scale", &scale[..]);
            record.set("offset", &offset[..]);
        }
        report.remarks.iter().for_each(|remark| record.add_remark(remark));
        record
    }

    pub(super) fn of_inspection(
        Inspection { format_name, info, turned, affines, verdict, filter, .. }: &Inspection,
    ) -> Self {
        let mut record = Self::default();
        record.set("format", *format_name);
        record.summary = format!("{format_name}, {}", record.describe("", info));
        record.add_colour(info);
        info.space.iter().for_each(|space| record.add_space(info, space));
        record.add_meaning(info);
        affines.iter().for_each(|affine| record.add_affine(affine));
        if let Some(orientation) = *turned {
            record.detail(
                "exif_orientation",
                orientation,
                format!("EXIF orientation: {orientation} (the shape above is upright)"),
            );
        }
        let answer = match verdict {
            Some(Verdict::LabelMap) => "yes, so auto uses label",
            Some(Verdict::NotOne) => &format!("no, so auto uses {filter}"),
            Some(Verdict::CannotTell) => {
                &format!("cannot tell, so auto uses {filter} unless the files beside it in a batch tell")
            }
            None => "unknown until --layout names the axes",
        };
        record.detail(
            "label_map",
            verdict.map(|verdict| verdict == Verdict::LabelMap),
            format!("label map: {answer}"),
        );
        record.set("verdict", verdict.map(verdict_name));
        record
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.to_owned(), value.into());
    }

    /// Adds `text` to the line, and `value` to the JSON.
    fn note(&mut self, key: &str, value: impl Into<Value>, text: impl AsRef<str>) {
        self.set(key, value);
        self.summary = format!("{}, {}", self.summary, text.as_ref());
    }

    fn detail(&mut self, key: &str, value: impl Into<Value>, text: String) {
        self.set(key, value);
        self.details.push(text);
    }

    /// Several hints share their key, a line each.
    fn hint(&mut self, text: &str) {
        let earlier = self.fields.get("hint").and_then(Value::as_str);
        self.set("hint", earlier.map_or_else(|| text.to_owned(), |earlier| format!("{earlier}\n{text}")));
    }

    /// Returns the same in words.
    fn describe(&mut self, prefix: &str, info: &Info) -> String {
        self.set(&format!("{prefix}shape"), info.shape());
        self.set(&format!("{prefix}axes"), info.axes().iter().map(|axis| axis.name).collect::<String>());
        self.set(&format!("{prefix}dtype"), info.dtype.to_string());
        format!("{} {}", info.labelled_shape(), info.dtype)
    }

    fn add_operation(&mut self, operation: &Operation, typed_mode: &str) {
        let name =
            |mode: &crate::Mode| if typed_mode == "auto" { mode.to_string() } else { typed_mode.to_owned() };
        match operation {
            Operation::Resize { mode, antialiased, verdict } => {
                self.note("mode", name(mode), name(mode) + if verdict.is_some() { " (auto)" } else { "" });
                verdict.iter().for_each(|&verdict| self.set("verdict", verdict_name(verdict)));
                if *antialiased {
                    self.note("antialias", true, "antialiased");
                }
            }
            Operation::Backward(mode) => self.note("mode", name(mode), format!("backward of {}", name(mode))),
            Operation::Pool { kernel, stride } => {
                self.note(
                    "mode",
                    "max",
                    format!("max pooling with kernel {}, stride {}", shape_text(kernel), shape_text(stride)),
                );
            }
            Operation::Unpool => self.note("mode", "unpool", "unpool"),
            Operation::UnpoolBackward => self.note("mode", "unpool", "backward of unpool"),
        }
    }

    fn add_remark(&mut self, remark: &Remark) {
        let text = spelled(&remark.message());
        match *remark {
            Remark::Turned(orientation) => self.note("orientation", orientation, text),
            Remark::Reduced(factor) => self.note("jpeg_reduction", factor, text),
            Remark::DroppedGainMap => self.note("gain_map", "dropped", text),
            Remark::Filled { count, .. } => self.note("filled", count, text),
            Remark::Device(name) => self.note("device", name, text),
            Remark::LostLabels(ref labels) if labels.is_empty() => self.set("lost_labels", json!([])),
            Remark::LostLabels(ref labels) => {
                self.note("lost_labels", labels.iter().map(label_value).collect::<Value>(), text)
            }
            Remark::Undecided => {
                self.hint(&text);
                self.summary = format!("{}, {text}", self.summary);
            }
            Remark::FewValues(count) => self.detail("values", count, text),
            Remark::RoundedMask | Remark::SwappedSize(_) | Remark::Aliased(_) => {
                self.hint(&text);
                self.details.push(text);
            }
            Remark::NanSpread => self.detail("nan_spread", true, text),
            Remark::Argmax(classes) => self.note("classes", classes, text),
            Remark::NanScores => self.detail("nan_scores", true, text),
            Remark::StraightAlpha => self.detail("alpha", "straight", text),
            Remark::Checked { .. } => self.detail("check", "passed", text),
            Remark::ColourRange(range) => self.detail("colour_range", range, text),
            Remark::Gradient { min, max, sum, zero_share } => {
                [("min", min), ("max", max), ("sum", sum)]
                    .into_iter()
                    .for_each(|(key, value)| self.set(key, value));
                self.detail("no_gradient_share", zero_share, text);
            }
        }
    }

    fn add_colour(&mut self, Info { colour, .. }: &Info) {
        let marks = [
            ("alpha", colour.is_transparent()),
            ("profile", colour.profile.is_some()),
            ("white_is_zero", colour.white_is_zero),
        ];
        for (key, _) in marks.into_iter().filter(|&(_, is_set)| is_set) {
            self.note(key, true, key.replace('_', " "));
        }
        if let Some(palette) = &colour.palette {
            self.note("palette", palette.len(), format!("palette of {}", palette.len()));
        }
    }

    fn add_space(&mut self, info: &Info, space: &Space) {
        if space.frame() == Frame::Print {
            space.dpi().into_iter().for_each(|dpi| {
                self.detail("dpi", dpi, format!("resolution: {} dpi", shape_text(&dpi.map(short))))
            });
        }
        if !space.is_measured() {
            return;
        }
        let shown = info.axes().into_iter().filter_map(|axis| axis.column());
        let columns: Vec<usize> =
            if space.frame() == Frame::Anatomical { vec![0, 1, 2] } else { shown.collect() };
        let sizes: Vec<Option<f64>> = columns.iter().map(|&column| space.voxel_size()[column]).collect();
        let words: Vec<String> = sizes.iter().map(|size| size.map_or("?".to_owned(), short)).collect();
        let unit = space.unit().map(|unit| unit.name());
        self.detail(
            "voxel_size",
            sizes,
            format!("voxel size: {} {}", words.join("x"), printable(unit.unwrap_or("(no unit)"))),
        );
        self.set("unit", unit);
        if let Some(orientation) = space.orientation() {
            self.detail("orientation", orientation.to_string(), format!("orientation: {orientation}"));
        }
    }

    fn add_meaning(&mut self, info: &Info) {
        if let Some([slope, intercept]) = info.values.scaling {
            self.detail(
                "scaling",
                [slope, intercept],
                format!("real value: stored * {} + {}", short(slope), short(intercept)),
            );
        }
        if let Some(missing) = info.values.missing {
            self.detail("nodata", missing, format!("missing value: {}", short(missing)));
        }
        if let Some(seconds) = info.time_step {
            self.detail("time_step", seconds, format!("time step: {} s", short(seconds)));
        }
        if !info.channel_names.is_empty() {
            self.detail(
                "channels",
                &*info.channel_names,
                format!("channels: {}", printable(&info.channel_names.join(", "))),
            );
        }
    }

    fn add_affine(&mut self, &StatedAffine { name, code, affine }: &StatedAffine) {
        self.set(&format!("{name}_code"), code);
        let line =
            |row: &[f64; 4]| format!("\n  {}", row.map(|number| format!("{:>12}", short(number))).join(" "));
        let text = affine.map_or("not set".to_owned(), |affine| {
            format!("code {code}{}", affine.0.iter().map(line).collect::<String>())
        });
        let rows = affine.map(|affine| json!([affine.0[0], affine.0[1], affine.0[2], [0.0, 0.0, 0.0, 1.0]]));
        self.detail(name, rows, format!("{name}: {text}"));
    }
}

fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::LabelMap => "label map",
        Verdict::NotOne => "not a label map",
        Verdict::CannotTell => "cannot tell",
    }
}

/// A number, or for a colour a list of them.
fn label_value(label: &Label) -> Value {
    let number = |text: &String| text.parse().map_or(Value::Null, Value::Number);
    if let [one] = &label[..] { number(one) } else { label.iter().map(number).collect() }
}
