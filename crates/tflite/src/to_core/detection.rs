//! Non-max suppression, alone and in the stock post-processing of SSD detectors.

use tfmill_ir::ops::{Core, Reduction};
use tfmill_ir::{Error, Result};
use tfmill_legalize::Term;
use tfmill_tensor::DType::F32;

use super::node::Node;

/// LiteRT pads its results to the limit, and also drops a box whose overlap equals the threshold.
pub fn suppress<'g>(n: &Node<'g, '_>) -> Result<Vec<Term<'g>>> {
    let ([boxes, scores, limit, overlap, least], sigma) = (n.inputs()?, n.optional(5));
    if let Some(sigma) = sigma {
        let message = "tfmill runs soft non-max suppression only with an overlap threshold of 1".into();
        let is_plain = sigma.at_most(0) | overlap.at_least(1);
        if is_plain.tensor().and_then(|known| known.splat()) != Some(1.0) {
            n.g.build_all(Core::Assert { message }, &[is_plain])?;
        }
    }
    let just_below = overlap * (1.0 - f32::EPSILON / 2.0);
    let kept = n.g.build_all(
        Core::NonMaxSuppression,
        &[boxes, scores, limit, just_below, least, sigma.unwrap_or(least.like(0))],
    )?;
    let padded = kept[..1 + usize::from(sigma.is_some())].iter().map(|each| each.resized(0, limit.reshape(&[])));
    padded.chain([Ok(kept[0].size(0))]).collect()
}

struct Detector<'g> {
    boxes: Term<'g>,
    /// A row for each box, and a column for each class but the background.
    scores: Term<'g>,
    overlap: Term<'g>,
    least: Term<'g>,
}

impl<'g> Detector<'g> {
    fn suppress(&self, scores: Term<'g>, limit: usize) -> Result<Vec<Term<'g>>> {
        let g = scores.graph;
        g.build_all(
            Core::NonMaxSuppression,
            &[self.boxes, scores, g.int(limit as i64), self.overlap, self.least, scores.like(0)],
        )
    }

    /// Suppresses by each box's best score. Gives boxes, classes and scores, and the number of boxes.
    fn fast(&self, classes: usize, limit: usize, per_box: usize) -> Result<[Term<'g>; 4]> {
        let g = self.boxes.graph;
        let kept = self.suppress(self.scores.reduce(Reduction::Max, [1], false), limit)?[0];
        let count = g.int(per_box.min(classes) as i64);
        let best = g.build_all(Core::TopK, &[self.scores.gather(kept, 0), count])?;
        let boxes = self.boxes.gather(kept, 0).expand(1).broadcast_to(g.vector(&[kept.size(0), count, g.int(4)]));
        let rows = |x: Term<'g>, rest: &[usize]| x.resized(1, g.int(per_box as i64))?.grouped(&[&[2], rest].concat());
        Ok([rows(boxes, &[1])?, rows(best[1], &[])?, rows(best[0], &[])?, kept.size(0)])
    }

    /// Suppresses each class on its own, and keeps the best of all.
    fn regular(&self, classes: usize, limit: usize, per_class: usize) -> Result<[Term<'g>; 4]> {
        const MOST_CLASSES: usize = 1 << 15;
        tfmill_ir::ensure!(classes <= MOST_CLASSES, "{classes} classes are more than {MOST_CLASSES}");
        let (g, mut found) = (self.boxes.graph, [Vec::new(), Vec::new(), Vec::new()]);
        for class in 0..classes {
            let kept = self.suppress(self.scores.at(1, class), per_class.min(limit))?;
            found.iter_mut().zip([kept[0], kept[0] * 0 + class, kept[1]]).for_each(|(all, new)| all.push(new));
        }
        let [rows, classes, scores] = found.map(|parts| g.concat(&parts, 0));
        let count = scores.size(0).min(limit);
        let best = g.build_all(Core::TopK, &[scores, count])?;
        Ok([self.boxes.gather(rows.gather(best[1], 0), 0), classes.gather(best[1], 0), best[0], count])
    }
}

pub fn post_process<'g>(n: &Node<'g, '_>) -> Result<Vec<Term<'g>>> {
    let [encodings, predictions, anchors] = n.inputs()?;
    let number =
        |name: &str| n.custom(name)?.ok_or_else(|| Error::invalid(format!("{} lacks the option `{name}`", n.name)));
    let scales = |names: [&str; 2]| {
        Ok::<_, Error>(n.g.stack(&[anchors.like(number(names[0])?), anchors.like(number(names[1])?)], 0))
    };
    let (encodings, sizes) = (encodings.squeeze(0), anchors.narrow(1, 2, 4));
    let centres = encodings.narrow(1, 0, 2) / scales(["y_scale", "x_scale"])? * sizes + anchors.narrow(1, 0, 2);
    let halves = (encodings.narrow(1, 2, 4) / scales(["h_scale", "w_scale"])?).exp() * sizes * 0.5;
    let (classes, limit, per_box) = (
        n.custom_count("num_classes")?,
        n.custom_count("max_detections")?,
        n.custom_count("max_classes_per_detection")?,
    );
    let columns = predictions.fixed(2)?;
    tfmill_ir::ensure!(classes <= columns, "{classes} classes do not fit scores of shape {}", predictions.shape());
    let detector = Detector {
        boxes: n.g.concat(&[centres - halves, centres + halves], 1),
        scores: predictions.squeeze(0).narrow(1, columns - classes, columns),
        overlap: anchors.like(number("nms_iou_threshold")?),
        // Here a score that equals the threshold passes.
        least: anchors.like((number("nms_score_threshold")? as f32).next_down()),
    };
    let [boxes, labels, scores, count] = match n.custom("use_regular_nms")?.is_some_and(|flag| flag != 0.0) {
        true => detector.regular(classes, limit, n.custom("detections_per_class")?.unwrap_or(100.0) as usize)?,
        false => detector.fast(classes, limit, per_box)?,
    };
    let padded =
        [boxes, labels, scores].map(|each| Ok(each.cast(F32).resized(0, n.g.int((limit * per_box) as i64))?.expand(0)));
    padded.into_iter().chain([Ok(count.cast(F32).expand(0))]).collect()
}
