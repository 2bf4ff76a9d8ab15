//! What the outputs of a batch add to each of its rows.

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use tfmill::{Bytes, DType, Signature, Tensor, Tensors};

use super::Layout;
use crate::Labels;
use crate::tensors::dequantized;

/// An output, or something that is derived from one.
pub(super) struct Field {
    pub name: String,
    /// Of one row.
    pub shape: Vec<usize>,
    /// Of all rows.
    values: Values,
}

enum Values {
    Singles(Vec<f32>),
    Doubles(Vec<f64>),
    Signed(Vec<i64>),
    Unsigned(Vec<u64>),
    Booleans(Vec<bool>),
    Texts(Vec<String>),
}

impl Field {
    fn new(name: String, tensor: &Tensor, rows: usize) -> Result<Field> {
        let shape = match tensor.shape() {
            [first, rest @ ..] if *first == rows => rest,
            whole if rows == 1 => whole,
            whole => bail!("output {name:?} has the shape {whole:?} for {rows} rows\n  help: give --batch-size 1"),
        };
        let values = match tensor.dtype() {
            DType::F64 => Values::Doubles(tensor.values()?.into()),
            DType::U64 => Values::Unsigned(tensor.values()?.into()),
            DType::Bool => Values::Booleans(tensor.values()?.into()),
            DType::String => {
                let texts = tensor.values::<Bytes>()?.iter().map(|bytes| String::from_utf8(bytes.to_vec()).ok());
                Values::Texts(
                    texts.collect::<Option<_>>().with_context(|| format!("output {name:?} is not UTF-8 text"))?,
                )
            }
            dtype if dtype.is_float() => Values::Singles(tensor.cast_values()?.into()),
            dtype if dtype.is_integer() => Values::Signed(tensor.cast_values()?.into()),
            dtype => bail!("output {name:?} is {dtype}, which a table cannot hold"),
        };
        Ok(Field { name, shape: shape.into(), values })
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// A value of a field of strings.
    pub fn text(&self, at: usize) -> Option<&str> {
        if let Values::Texts(texts) = &self.values { Some(&texts[at]) } else { None }
    }

    /// Appends one value as JSON. A float has the fewest digits that tell it from its neighbours, and NaN and infinity
    /// are spelled as Python reads them.
    pub fn push_value(&self, at: usize, json: &mut String) {
        let infinity = |is_negative: bool| if is_negative { "-Infinity" } else { "Infinity" };
        let _ = match &self.values {
            Values::Singles(values) if values[at].is_infinite() => json.write_str(infinity(values[at] < 0.0)),
            Values::Doubles(values) if values[at].is_infinite() => json.write_str(infinity(values[at] < 0.0)),
            Values::Singles(values) => write!(json, "{:?}", values[at]),
            Values::Doubles(values) => write!(json, "{:?}", values[at]),
            Values::Signed(values) => write!(json, "{}", values[at]),
            Values::Unsigned(values) => write!(json, "{}", values[at]),
            Values::Booleans(values) => write!(json, "{}", values[at]),
            Values::Texts(values) => write!(json, "{}", serde_json::Value::from(values[at].as_str())),
        };
    }

    /// Appends all the values of a row as JSON. A row of one value is no array.
    pub fn push_row(&self, row: usize, json: &mut String) {
        self.push_array(if self.shape == [1] { &[] } else { &self.shape }, row * self.width(), json);
    }

    fn push_array(&self, shape: &[usize], start: usize, json: &mut String) {
        let Some((&count, inner)) = shape.split_first() else { return self.push_value(start, json) };
        json.push('[');
        for at in 0..count {
            json.push_str(if at == 0 { "" } else { ", " });
            self.push_array(inner, start + at * inner.iter().product::<usize>(), json);
        }
        json.push(']');
    }
}

/// The names of classes come first, as they are what people look for.
pub(super) fn of_outputs(
    outputs: &Tensors,
    signature: &Signature,
    rows: usize,
    layout: &Layout<'_>,
) -> Result<Vec<Field>> {
    let mut named = Vec::new();
    let mut fields = Vec::new();
    for port in &signature.outputs {
        let tensor = dequantized(&outputs[&port.name], port)?;
        let field = Field::new(port.name.clone(), &tensor, rows)?;
        if let Some(labels) = layout.labels.iter().find(|labels| labels.output == port.name) {
            let prefix =
                if layout.labels.len() > 1 || labels.is_numbers { format!("{}_", port.name) } else { String::new() };
            named.extend(of_labels(outputs, &tensor, &field, labels, &prefix, layout.top)?);
        }
        fields.push(field);
    }
    named.append(&mut fields);
    Ok(named)
}

/// `label` and `score` for the best class, `label_2` and `score_2` for the next, and so on.
fn of_labels(
    outputs: &Tensors,
    tensor: &Tensor,
    output: &Field,
    labels: &Labels,
    prefix: &str,
    top: usize,
) -> Result<Vec<Field>> {
    let values = tensor.cast_values::<f64>()?;
    if labels.is_numbers {
        let names = labels.names_of(&values, outputs).into_iter().map(|name| name.unwrap_or_default().into());
        let names = Values::Texts(names.collect());
        return Ok(vec![Field { name: format!("{prefix}label"), shape: output.shape.clone(), values: names }]);
    }
    let count = labels.count();
    ensure!(labels.fit(tensor), "there are {count} labels for output {:?} of shape {:?}", output.name, tensor.shape());
    let outer = &output.shape[..output.shape.len().saturating_sub(1)];
    let shape = if output.width() == count { Vec::new() } else { outer.into() };
    let best = Vec::from_iter(values.chunks(count).map(|scores| (scores, labels.top(scores, top))));
    let mut fields = Vec::new();
    for rank in 0..top.min(count) {
        let suffix = if rank == 0 { String::new() } else { format!("_{}", rank + 1) };
        let names = best.iter().map(|(_, classes)| labels.name(classes[rank] as f64).into()).collect();
        let scores = best.iter().map(|(scores, classes)| scores[classes[rank]] as f32).collect();
        for (name, values) in [("label", Values::Texts(names)), ("score", Values::Singles(scores))] {
            fields.push(Field { name: format!("{prefix}{name}{suffix}"), shape: shape.clone(), values });
        }
    }
    Ok(fields)
}
