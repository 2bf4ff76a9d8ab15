//! The names of a model's classes.

use std::path::Path;

use anyhow::{Result, ensure};
use tfmill::{Content, Model, Port, Setting, Signature, Tensor, Tensors};
use tfmill_files::read_text;
use tfmill_ir::{Error, hint};

/// One on each line. An empty line between others is a class without a name.
pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    let labels = Vec::from_iter(
        read_text(path)?
            .replace("\r\n", "\n")
            .trim_end()
            .split_terminator(['\n', '\r'])
            .map(|line| line.trim().to_owned()),
    );
    ensure!(!labels.is_empty(), "{} has no labels\n  help: write the name of one class on each line", path.display());
    Ok(labels)
}

/// The labels of one output.
pub struct Labels {
    pub output: String,
    names: Vec<String>,
    /// Whether the output holds the numbers of classes, and not a score for each.
    pub is_numbers: bool,
    /// For a detector, the output that says how many of those numbers are results. The others are padding.
    pub count_output: Option<String>,
}

impl Labels {
    /// Those that the user has `given`, or else those in the model's metadata.
    pub fn find(model: &Model, signature: &Signature, given: Option<Vec<String>>) -> Result<Vec<Labels>> {
        let metadata = model.metadata().ok().flatten().filter(|metadata| metadata.signature == signature.name);
        let outputs = metadata.map(|metadata| metadata.outputs).unwrap_or_default();
        let count_output = outputs.iter().find(|output| output.is_detection_count()).map(|output| output.port.clone());
        let labelled = outputs.into_iter().filter(|output| !output.labels.is_empty());
        let recorded = Vec::from_iter(labelled.map(|output| Labels {
            output: output.port,
            is_numbers: output.content == Content::Classes,
            names: output.labels,
            count_output: count_output.clone(),
        }));
        let Some(names) = given else { return Ok(recorded) };
        if let Some(numbers) = recorded.into_iter().find(|labels| labels.is_numbers) {
            return Ok(vec![Labels { names, ..numbers }]);
        }
        let labels = |port: &Port, is_numbers| Labels {
            output: port.name.clone(),
            names: names.clone(),
            is_numbers,
            count_output: None,
        };
        let last_size = |port: &Port| port.shape.as_ref().map_or(Some(None), |shape| shape.last().copied());
        let scores = signature.outputs.iter().filter(|port| last_size(port) == Some(Some(names.len())));
        let scores = Vec::from_iter(scores.map(|port| labels(port, false)));
        match &signature.outputs[..] {
            _ if !scores.is_empty() => return Ok(scores),
            [only] if only.dtype.is_integer() && only.quantization.is_none() => return Ok(vec![labels(only, true)]),
            [only] if last_size(only) == Some(None) => return Ok(vec![labels(only, false)]),
            _ => {}
        }
        let outputs = Vec::from_iter(signature.outputs.iter().map(|port| format!("{:?} is {port}", port.name)));
        let message =
            format!("there are {} labels, and no output has as many classes: {}", names.len(), outputs.join("; "));
        Err(Error::argument(message).with_help(hint!["give ", Setting::Labels, " one line for each class"]).into())
    }

    /// Whether they are for a tensor of this shape.
    pub fn fit(&self, tensor: &Tensor) -> bool {
        self.is_numbers || tensor.shape().last() == Some(&self.names.len())
    }

    /// The name for each of the numbers of `classes` among a call's outputs, or `None` for a detector's padding.
    pub fn names_of(&self, classes: &[f64], outputs: &Tensors) -> Vec<Option<&str>> {
        let counts = self.count_output.as_ref().and_then(|name| outputs.get(name)?.cast_values::<f64>().ok());
        let counts = counts.filter(|counts| classes.len().is_multiple_of(counts.len()));
        let is_result = |at: usize| {
            counts.as_ref().is_none_or(|counts| {
                let row_length = classes.len() / counts.len();
                ((at % row_length) as f64) < counts[at / row_length]
            })
        };
        classes.iter().enumerate().map(|(at, &class)| is_result(at).then(|| self.name(class))).collect()
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// Empty for a number that is no class.
    pub fn name(&self, class: f64) -> &str {
        self.names.get(class as usize).filter(|_| class >= 0.0).map_or("", String::as_str)
    }

    /// The classes with the `count` highest of one row's scores, from the best down.
    pub fn top(&self, scores: &[f64], count: usize) -> Vec<usize> {
        let score = |class: usize| if scores[class].is_nan() { f64::NEG_INFINITY } else { scores[class] };
        let order = |&first: &usize, &second: &usize| score(second).total_cmp(&score(first)).then(first.cmp(&second));
        let mut classes = Vec::from_iter(0..scores.len());
        if count < classes.len() {
            classes.select_nth_unstable_by(count, order);
            classes.truncate(count);
        }
        classes.sort_by(order);
        classes
    }
}
