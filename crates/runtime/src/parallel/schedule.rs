//! The order in which streams start.

use super::cost::{Cost, HANDOVER};

pub(super) struct Stream {
    /// The steps whose results it gives.
    pub ends: Vec<usize>,
    pub cost: Cost,
    /// The earlier streams whose results it takes.
    pub needs: Vec<usize>,
}

pub(super) struct Schedule {
    /// In the order in which they should start.
    pub streams: Vec<Stream>,
    /// The estimated time that running them side by side saves.
    pub saving: f64,
}

/// List scheduling: the stream that can start first goes next, and of several the one on the critical path.
pub(super) fn schedule(streams: Vec<Stream>, threads: usize) -> Schedule {
    // The length of the longest path from a stream's start to the end of all.
    let mut urgency = vec![0f64; streams.len()];
    for (at, stream) in streams.iter().enumerate().rev() {
        urgency[at] += stream.cost.alone;
        stream.needs.iter().for_each(|&earlier| urgency[earlier] = urgency[earlier].max(urgency[at]));
    }
    let mut free = vec![0f64; threads];
    let mut done = vec![None; streams.len()];
    let mut order = Vec::new();
    // Of the streams that need none, only the most urgent can be next, so there may be any number of them.
    let (mut independent, dependent): (Vec<_>, Vec<_>) =
        (0..streams.len()).partition(|&at| streams[at].needs.is_empty());
    independent.sort_by(|&a, &b| urgency[b].total_cmp(&urgency[a]));
    let mut independent = independent.into_iter().peekable();
    loop {
        free.sort_by(f64::total_cmp);
        let start = |at: usize| streams[at].needs.iter().try_fold(free[0], |time, &each| Some(time.max(done[each]?)));
        let waiting = independent.peek().into_iter().chain(&dependent).copied().filter(|&at| done[at].is_none());
        let ready = waiting.filter_map(|at| Some((at, start(at)?)));
        let sooner = |&(a, a_start): &(usize, f64), &(b, b_start): &(usize, f64)| {
            a_start.total_cmp(&b_start).then(urgency[b].total_cmp(&urgency[a])).then(a.cmp(&b))
        };
        let Some((next, start)) = ready.min_by(sooner) else { break };
        let handover = if independent.next_if_eq(&next).is_some() { 0.0 } else { HANDOVER };
        free[0] = start + handover + streams[next].cost.alone;
        done[next] = Some(free[0]);
        order.push(next);
    }
    let in_turn: f64 = streams.iter().map(|stream| stream.cost.divided).sum();
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &at)| places[at] = place);
    let moved = |&at: &usize| {
        let Stream { ends, cost, needs } = &streams[at];
        Stream { ends: ends.clone(), cost: *cost, needs: needs.iter().map(|&earlier| places[earlier]).collect() }
    };
    Schedule { streams: order.iter().map(moved).collect(), saving: in_turn - free[threads - 1] - HANDOVER }
}
