//! Chooses the CPU's kernel for a blend, and the type that it adds in.

use fearless_simd::Level;

use super::blend::Blend;
use super::interface::{Kernel, Samples};
use super::pick::Pick;
use super::treat::Treatment;
use crate::error::Result;
use crate::plan::{Device, Method, Operator, Table};
use crate::sample::DType;

/// A blend whose outputs each have one input is a copy, as a third without antialiasing is.
pub(super) fn blender(
    level: Level,
    operator: &Operator,
    samples: Samples,
    treatment: Treatment,
) -> Result<Box<dyn Kernel>> {
    let is_precise = working_type(operator, samples) == DType::F64;
    let tables = operator.tables(is_precise)?;
    Ok(if !treatment.changes_bytes(samples) && tables.iter().map(Table::whole).all(Table::only_copies) {
        Box::new(Pick::new(level, tables, treatment.input_pixel_bytes(samples))?)
    } else if is_precise {
        Box::new(Blend::<f64>::new(level, tables, samples, treatment)?)
    } else {
        Box::new(Blend::<f32>::new(level, tables, samples, treatment)?)
    })
}

/// Changes the type and the values of rows of `width` pixels, and nothing else.
pub(super) fn converter(
    level: Level,
    width: usize,
    samples: Samples,
    treatment: Treatment,
) -> Result<Box<dyn Kernel>> {
    blender(level, &Operator::identity([1, 1, width], Method::Blend), samples, treatment)
}

/// The type that sums are kept in.
pub(super) fn working_type(operator: &Operator, samples: Samples) -> DType {
    // Each f32 addition may be off by 2⁻²⁴ of the largest value. Past these counts that could add up
    // to half a step of an 8- or a 16-bit integer, or to 1e-5 of a float's range.
    let safe_additions = if samples.to.size() == 1 { 1 << 15 } else { 1 << 7 };
    let needs_f64 =
        samples.from.needs_f64() || samples.to.needs_f64() || operator.additions() > safe_additions;
    if needs_f64 && operator.device == Device::Cpu { DType::F64 } else { DType::F32 }
}
