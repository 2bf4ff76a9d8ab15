//! Streams: heavy parts of a region that meet in one op, and may hand each other values on the way.

use rustc_hash::{FxHashMap, FxHashSet};
use tfmill_eval::Value;
use tfmill_ir::ops::Effect;
use tfmill_ir::{OpId, ValueId};

use super::autotuner::Autotuner;
use super::cost::{self, Cost, HANDOVER};
use super::post_dominators::{TreeStep, post_dominator_tree, subtrees};
use super::schedule::{Schedule, Stream, schedule};
use super::{Part, place_of};
use crate::fuse::Graph;
use crate::plan::{Choice, Plan};
use crate::program::Context;

/// Cheaper work never changes thread.
const MIN_STREAM_COST: f64 = 4.0 * HANDOVER;
/// Scheduling takes time in proportion to the square of the number of linked streams.
const MAX_LINKED_STREAMS: usize = 64;

/// A stream for each heavy subtree whose root is read by `join` alone.
fn independent_streams(tree: &[TreeStep], join: usize) -> Vec<Stream> {
    let is_end = |&child: &usize| {
        let TreeStep { users, cost, is_pure, .. } = &tree[child];
        *is_pure && cost.alone >= MIN_STREAM_COST && !users.is_empty() && users.iter().all(|&user| user == join)
    };
    let ends = tree[join].children.iter().copied().filter(is_end);
    ends.map(|end| Stream { ends: vec![end], cost: tree[end].cost, needs: Vec::new() }).collect()
}

/// A stream for each heavy child of `join`, if some take the results of others. A cheap child is added to the last stream
/// that it needs.
fn linked_streams(tree: &[TreeStep], join: usize) -> Option<Vec<Stream>> {
    let mut streams = Vec::<Stream>::new();
    let mut needs = FxHashMap::<usize, Vec<usize>>::default();
    for &child in &tree[join].children {
        let TreeStep { cost, is_pure, users, .. } = &tree[child];
        let needed = needs.remove(&child).unwrap_or_default();
        let is_heavy = *is_pure && cost.alone >= MIN_STREAM_COST && !users.is_empty();
        let own = match needed.iter().max() {
            _ if is_heavy => streams.len(),
            Some(&last) if *is_pure => last,
            Some(_) => return None,
            None => continue,
        };
        if own == MAX_LINKED_STREAMS {
            return None;
        } else if own == streams.len() {
            streams.push(Stream { ends: Vec::new(), cost: Cost::default(), needs: Vec::new() });
        }
        let stream = &mut streams[own];
        stream.ends.push(child);
        stream.cost = [stream.cost, *cost].into_iter().sum();
        stream.needs.extend(needed.into_iter().filter(|&earlier| earlier != own));
        for &user in users {
            let ancestors = std::iter::successors(Some(user), |&step| Some(tree[step].parent));
            let sibling = ancestors.take_while(|&step| step != join).last();
            sibling.into_iter().for_each(|sibling| needs.entry(sibling).or_default().push(own));
        }
    }
    streams.iter().any(|stream| !stream.needs.is_empty()).then_some(streams)
}

/// Where a stream finds one of its inputs.
#[derive(Clone, Copy)]
enum StreamInput {
    Operand(usize),
    /// A position among the streams that it needs, and one among that stream's results.
    Future {
        need: usize,
        result: usize,
    },
}

/// A stream that is ready to run.
struct Task {
    plan: Plan,
    inputs: Vec<StreamInput>,
    /// The earlier tasks whose results it takes.
    needs: Vec<usize>,
}

/// The step that runs these streams, unless copying their values costs all that they save.
fn fork(
    graph: &Graph<'_>,
    choices: &[Option<Choice>],
    tree: &[TreeStep],
    streams: &[Stream],
    saving: f64,
) -> Option<Choice> {
    let members: Vec<Vec<usize>> = streams.iter().map(|stream| subtrees(tree, &stream.ends)).collect();
    let span = *members.iter().flatten().min()?..*members.iter().flatten().max()?;
    if tree[span].iter().any(|step| graph.effect(step.op) == Effect::Write) {
        return None;
    }
    let mut operands = Vec::new();
    let mut outputs = Vec::<Vec<ValueId>>::new();
    let mut tasks = Vec::new();
    for (stream, members) in streams.iter().zip(&members) {
        let own: FxHashSet<OpId> = members.iter().map(|&number| tree[number].op).collect();
        let region = graph.parent(tree[stream.ends[0]].op);
        let is_fused =
            |op: OpId| choices[op.index()].is_none() && graph.parent(op) == region && graph.effect(op) == Effect::None;
        let given = Vec::from_iter(stream.ends.iter().flat_map(|&end| graph.results(tree[end].op)).copied());
        let mut inputs = Vec::new();
        let part = Part::new(graph, &given, |op| own.contains(&op) || is_fused(op), &mut inputs)?;
        let mut source = |input: ValueId| {
            let future = stream.needs.iter().enumerate().find_map(|(need, &earlier)| {
                let result = outputs[earlier].iter().position(|&output| output == input)?;
                Some(StreamInput::Future { need, result })
            });
            future.unwrap_or_else(|| StreamInput::Operand(place_of(input, &mut operands)))
        };
        let inputs = part.inputs.iter().map(|&at| source(inputs[at])).collect();
        tasks.push(Task { plan: part.plan, inputs, needs: stream.needs.clone() });
        outputs.push(given);
    }
    let results = outputs.concat();
    let autotuner = Autotuner::default();
    let copying = cost::of_copying(graph, &operands) + cost::of_copying(graph, &results);
    let apply = move |context: &Context<'_>, given: Vec<Value>| {
        let run = |index: usize, awaited: &[&Vec<Value>]| {
            let Task { plan, inputs, .. } = &tasks[index];
            let input = |input: &StreamInput| match *input {
                StreamInput::Operand(at) => given[at].clone(),
                StreamInput::Future { need, result } => awaited[need][result].clone(),
            };
            plan.run(context, inputs.iter().map(input).collect())
        };
        Ok(autotuner.run(&context.executor.cpu, tasks.len(), |index| &tasks[index].needs, run)?.concat())
    };
    (copying < saving).then(|| Choice::Apply { name: "streams", apply: Box::new(apply), operands, results })
}

/// The fastest way to run streams into `join`, with the steps that end them.
fn best_fork(
    graph: &Graph<'_>,
    choices: &[Option<Choice>],
    tree: &[TreeStep],
    join: usize,
) -> Option<(Choice, Vec<usize>)> {
    let ways = [Some(independent_streams(tree, join)), linked_streams(tree, join)].into_iter().flatten();
    let mut ways = Vec::from_iter(
        ways.filter(|streams| streams.len() > 1).map(|streams| schedule(streams, graph.executor.threads())),
    );
    ways.sort_by(|first, second| second.saving.total_cmp(&first.saving));
    ways.into_iter().filter(|way| way.saving > 0.0).find_map(|Schedule { streams, saving }| {
        let choice = fork(graph, choices, tree, &streams, saving)?;
        Some((choice, streams.into_iter().flat_map(|stream| stream.ends).collect()))
    })
}

/// The steps that run streams side by side, each with the op that it replaces, which ends the last of its streams.
pub(crate) fn find_streams(graph: &Graph<'_>, choices: &[Option<Choice>]) -> Vec<(OpId, Choice)> {
    let mut forks = Vec::new();
    let mut regions = vec![graph.body()];
    while let Some(region) = regions.pop() {
        let tree = post_dominator_tree(graph, region, choices);
        let mut waiting = vec![tree.len() - 1];
        while let Some(join) = waiting.pop() {
            let (choice, ends) = best_fork(graph, choices, &tree, join).unzip();
            let ends = ends.unwrap_or_default();
            forks.extend(ends.iter().max().map(|&last| tree[last].op).zip(choice));
            waiting.extend(tree[join].children.iter().filter(|child| !ends.contains(child)));
            if let Some(Choice::Control) = choices[tree[join].op.index()] {
                regions.extend(graph.regions(tree[join].op));
            }
        }
    }
    forks
}
