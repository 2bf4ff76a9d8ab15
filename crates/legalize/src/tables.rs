//! Tables whose content is fixed, for a target that only maps strings to int64 and back.

use rustc_hash::FxHashMap;
use tfmill_ir::ops::Core;
use tfmill_ir::{Builder, Function, Module, OpId, Result, ValueId, ensure};
use tfmill_tensor::{Bytes, DType, Tensor, TensorWriter};
use tfmill_term::{Term, TermGraph};

/// Integer keys get a row each if they span no more than this many times their number.
const MAX_SPAN_PER_KEY: i128 = 4;

struct FixedTable {
    keys: Tensor,
    values: Tensor,
    /// The rows in the order in which their keys first came, which is that of an export.
    arrivals: Vec<usize>,
    /// Whether the target's own table holds the values.
    is_native: bool,
}

fn table_name(function: &Function, handle: ValueId) -> Option<&str> {
    if let (Core::Table { name, .. }, _) = function.defined_by(handle)? { Some(name) } else { None }
}

fn rows(x: &Tensor, order: &[usize], item: &[usize]) -> Result<Tensor> {
    let mut writer = TensorWriter::new(x.dtype(), &[&[order.len()], item].concat())?;
    let length = item.iter().product();
    order.iter().for_each(|&row| writer.push(x, row * length, length));
    Ok(writer.finish()?)
}

impl FixedTable {
    /// Sorted by key, with the last value of each.
    fn new(keys: &Tensor, values: &Tensor, mixes_strings: bool) -> Result<FixedTable> {
        /// Where a key comes first, and where last.
        struct Occurrences {
            first: usize,
            last: usize,
        }

        fn places<T: Ord>(keys: &[T]) -> Vec<Occurrences> {
            let mut by_key = std::collections::BTreeMap::new();
            for (at, key) in keys.iter().enumerate() {
                by_key.entry(key).or_insert(Occurrences { first: at, last: at }).last = at;
            }
            by_key.into_values().collect()
        }
        let places =
            if keys.dtype() == DType::String { places(keys.values::<Bytes>()?) } else { places(&keys.integers()?) };
        let order = Vec::from_iter(places.iter().map(|place| place.last));
        let mut arrivals = Vec::from_iter(0..places.len());
        arrivals.sort_by_key(|&row| places[row].first);
        let item = values.shape().get(keys.rank()..).unwrap_or_default();
        let pair = (keys.dtype(), values.dtype());
        let is_native = item.is_empty()
            && (pair == (DType::String, DType::I64) || pair == (DType::I64, DType::String) && !mixes_strings);
        Ok(FixedTable { keys: rows(keys, &order, &[])?, values: rows(values, &order, item)?, arrivals, is_native })
    }

    /// For each integer key, its row, or the number of rows if it has none.
    fn search<'g>(&self, keys: Term<'g>) -> Result<Term<'g>> {
        let g = keys.graph;
        let sorted = self.keys.integers()?;
        let first = sorted.first().copied().unwrap_or(1);
        let last = sorted.last().copied().unwrap_or(1);
        let count = sorted.len();
        let wide = keys.cast(DType::I64);
        if i128::from(last) - i128::from(first) <= MAX_SPAN_PER_KEY * count as i128 {
            let row = |key: i64| sorted.binary_search(&key).unwrap_or(count) as i64;
            let inside = wide.clamp(first, last);
            return Ok(g.ints((first..=last).map(row)).gather(inside - first).when(inside.eq(wide), count));
        }
        let sorted = g.constant(Tensor::vector(sorted));
        let row = sorted.apply_with(Core::SearchSorted { right: false }, &[wide]).min(count - 1);
        Ok(row.when(sorted.gather(row).eq(wide), count))
    }

    /// The values in these rows, and `default` in the row after the last.
    fn pick<'g>(&self, found: Term<'g>, default: Term<'g>) -> Term<'g> {
        let g = found.graph;
        let all = match default.known_value().filter(|default| default.len() * self.keys.len() == self.values.len()) {
            Some(default) => g.attempt(|| Ok(g.constant(self.with_row(&default)?))),
            None => g.concat(&[g.constant(self.values.clone()), default.expand(0)], 0),
        };
        all.gather(found)
    }

    fn with_row(&self, row: &Tensor) -> Result<Tensor> {
        let mut writer = TensorWriter::new(row.dtype(), &[&[self.keys.len() + 1], row.shape()].concat())?;
        [&self.values, row].into_iter().for_each(|part| writer.push(part, 0, part.len()));
        Ok(writer.finish()?)
    }
}

/// Whether strings are joined or chosen between, which works only on those that are picked from constants.
fn mixes_strings(function: &Function) -> bool {
    let mixes = |op| matches!(function.core(op), Some(Core::Select | Core::Concat | Core::Stack { .. }));
    function.all_ops().into_iter().any(|op| mixes(op) && function.dtype(function.result(op)) == Some(DType::String))
}

/// The tables that an initializer fills once, from constants, and that are otherwise only looked at.
fn fixed_tables(module: &Module) -> Result<FxHashMap<String, FixedTable>> {
    let mut found: FxHashMap<String, Option<FixedTable>> = FxHashMap::default();
    let mixes_strings = module.functions.values().any(mixes_strings);
    for (function_name, function) in &module.functions {
        for op in function.all_ops() {
            for (at, name) in function
                .operands(op)
                .iter()
                .enumerate()
                .filter_map(|(at, &each)| Some((at, table_name(function, each)?)))
            {
                let runs_once =
                    module.initializers.contains(function_name) && function.parent(op) == Some(function.body());
                let constant = |at: usize| function.constant(function.operands(op)[at]);
                let content = match function.core(op) {
                    Some(Core::TableFind | Core::TableSize | Core::TableExport { .. }) if at == 0 => continue,
                    Some(Core::TableInsert { .. }) if runs_once && !found.contains_key(name) => {
                        constant(1).zip(constant(2))
                    }
                    _ => None,
                };
                let content = content.filter(|(keys, _)| keys.dtype() == DType::String || keys.dtype().is_integer());
                found.insert(
                    name.into(),
                    content.map(|(keys, values)| FixedTable::new(keys, values, mixes_strings)).transpose()?,
                );
            }
        }
    }
    Ok(found.into_iter().filter_map(|(name, content)| Some((name, content?))).collect())
}

fn rewrite_access(function: &mut Function, op: OpId, name: &str, content: &FixedTable) -> Result<()> {
    let core = function.core(op).cloned();
    let operands = function.operands(op).to_vec();
    let count = content.keys.len();
    let has_strings = content.keys.dtype() == DType::String;
    let results = TermGraph::write(&mut Builder::before(function, op), |g| {
        let operands = g.terms(&operands);
        if core == Some(Core::TableFind) {
            let (held, default) = (content.values.dtype(), operands[2].dtype());
            ensure!(held == default, "the table {name:?} holds {held}, but the default value is {default}");
        }
        // A table of strings keeps its keys, and holds the number of each one's row.
        let numbered = || g.build(Core::Table { name: name.into(), key: DType::String, value: DType::I64 }, &[]);
        let keys = || g.constant(content.keys.clone());
        let values = || g.constant(content.values.clone());
        Ok(match core {
            Some(Core::TableSize) => vec![g.constant(Tensor::scalar(count as i64))],
            Some(Core::TableFind) if content.is_native => vec![g.build(Core::TableFind, &operands)],
            Some(Core::TableFind) if has_strings => {
                let found =
                    numbered().apply_with(Core::TableFind, &[operands[1], g.constant(Tensor::scalar(count as i64))]);
                vec![content.pick(found, operands[2])]
            }
            Some(Core::TableFind) => vec![content.pick(content.search(operands[1])?, operands[2])],
            Some(insert @ Core::TableInsert { .. }) if content.is_native => {
                g.try_build_all(insert, &[operands[0], keys(), values()])?
            }
            Some(insert @ Core::TableInsert { .. }) if has_strings => {
                g.try_build_all(insert, &[numbered(), keys(), g.constant(Tensor::vector(0..count as i64))])?
            }
            Some(Core::TableInsert { .. }) => Vec::new(),
            _ => {
                let exported = |x: &Tensor| rows(x, &content.arrivals, &x.shape()[1..]).map(|all| g.constant(all));
                vec![exported(&content.keys)?, exported(&content.values)?]
            }
        })
    })?;
    function.replace(op, &results);
    Ok(())
}

/// Rewrites each table whose content is fixed as a search among constants, or as a table from strings to int64 or
/// back whose keys differ. Returns the names of those tables.
pub fn simplify_tables(module: &mut Module) -> Result<Vec<String>> {
    let tables = fixed_tables(module)?;
    for function in module.functions.values_mut() {
        for op in function.all_ops() {
            let name = function.operands(op).first().and_then(|&handle| table_name(function, handle));
            if let Some((name, content)) = name.and_then(|name| tables.get_key_value(name)) {
                rewrite_access(function, op, name, content).map_err(|error| error.at(function.location(op)))?;
            }
        }
    }
    Ok(tables.into_keys().collect())
}
