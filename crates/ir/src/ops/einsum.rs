use crate::{Error, Result, ensure};

/// An einsum equation whose ellipses are spelt out. A label is a letter's code or, for the axes under an ellipsis,
/// [`Equation::FIRST_BROADCAST_LABEL`] plus the axis's distance from the ellipsis's end. Only those broadcast.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Equation {
    pub inputs: Vec<Vec<usize>>,
    pub output: Vec<usize>,
}

impl Equation {
    pub const FIRST_BROADCAST_LABEL: usize = 256;

    /// Reads an equation for operands of these ranks.
    pub fn parse(equation: &str, ranks: &[usize]) -> Result<Equation> {
        let text = equation.replace(' ', "").replace("...", "*");
        let (inputs, output) =
            text.split_once("->").ok_or_else(|| Error::invalid(format!("{equation:?} has no `->`")))?;
        let inputs: Vec<&str> = inputs.split(',').collect();
        ensure!(inputs.len() == ranks.len(), "{equation:?} does not take {} operands", ranks.len());
        let labels = |term: &str, rank: usize| {
            let letters = term.bytes().filter(u8::is_ascii_alphabetic).count();
            let fits = if term.contains('*') {
                letters + 1 == term.len() && letters <= rank
            } else {
                letters == term.len() && letters == rank
            };
            ensure!(fits, "{:?} in {equation:?} does not describe a tensor of rank {rank}", term.replace('*', "..."));
            let hidden = (0..rank - letters).rev().map(|distance| Equation::FIRST_BROADCAST_LABEL + distance);
            let spell = |byte| if byte == b'*' { hidden.clone().collect() } else { vec![usize::from(byte)] };
            Ok(term.bytes().flat_map(spell).collect::<Vec<usize>>())
        };
        let inputs = inputs.iter().zip(ranks).map(|(term, &rank)| labels(term, rank)).collect::<Result<Vec<_>>>()?;
        let highest = inputs.iter().flatten().max().map_or(0, |label| label + 1);
        let hidden = highest.saturating_sub(Equation::FIRST_BROADCAST_LABEL);
        let output = labels(output, output.replace('*', "").len() + hidden)?;
        let known = output.iter().all(|label| inputs.iter().any(|input| input.contains(label)));
        ensure!(known, "the output of {equation:?} has a label that no input has");
        ensure!(
            (1..output.len()).all(|at| !output[..at].contains(&output[at])),
            "the output of {equation:?} repeats a label"
        );
        Ok(Equation { inputs, output })
    }
}
