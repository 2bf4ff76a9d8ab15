//! Variables and tables. A TensorFlow 1 reference is a handle here, which the ops that change a variable pass on.

use tfmill_ir::ops::Core;
use tfmill_ir::{Error, Result, Shape, TensorType, Type, Variable, bail, ensure};
use tfmill_tensor::{Bytes, DType, Tensor};

use super::array::replace_slice;
use super::indexing::{gather_nd, scatter, scatter_nd};
use super::{Entry, Node, Term, many, one};
use crate::lower::emitter::Note;

/// The shared name of a variable that is new each time that its op runs.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

pub const OPS: &[Entry] = &[
    one("VarHandleOp Variable VariableV2", variable),
    one("TemporaryVariable", temporary_variable),
    one("DestroyTemporaryVariable", destroy_temporary_variable),
    one("DestroyResourceOp", destroy_resource),
    one("ReadVariableOp", |n| n[0].read_as(n.output(0))),
    one("VariableShape", |n| n[0].read().shape_as(n.output(0))),
    one("VarIsInitializedOp IsVariableInitialized", |n| n[0].apply(Core::IsSet)),
    one("AssignVariableOp Assign", assign),
    one("AssignAddVariableOp AssignAdd", |n| update(n, 1, |old| old + n[1])),
    one("AssignSubVariableOp AssignSub", |n| update(n, 1, |old| old - n[1])),
    one("CountUpTo ResourceCountUpTo", count_up_to),
    one("ResourceGather", |n| n[0].read_as(n.output(0)).gather_along(n[1], gather_axis(n), n.integer("batch_dims"))),
    one("ResourceGatherNd", |n| gather_nd(n, n[0].read_as(n.output(0)))),
    one("ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax", scatter_rows),
    one("ResourceScatterUpdate ResourceScatterAdd ResourceScatterSub ResourceScatterMul", scatter_rows),
    one("ResourceScatterDiv ResourceScatterMin ResourceScatterMax", scatter_rows),
    one("ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax", scatter_elements),
    one(
        "ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub ResourceScatterNdMin ResourceScatterNdMax",
        scatter_elements,
    ),
    one("StridedSliceAssign ResourceStridedSliceAssign", |n| update(n, 4, |old| replace_slice(n, old))),
    one("HashTable HashTableV2 MutableHashTable MutableHashTableV2 MutableDenseHashTableV2", table),
    one("MutableHashTableOfTensors MutableHashTableOfTensorsV2", table),
    one("LookupTableFind LookupTableFindV2", find),
    many("LookupTableInsert LookupTableInsertV2", |n| n.build_all(Core::TableInsert { clear: false }, &n.inputs)),
    many("LookupTableImport LookupTableImportV2 InitializeTable InitializeTableV2", import_table),
    many("InitializeTableFromTextFile InitializeTableFromTextFileV2", import_vocabulary),
    many("LookupTableRemoveV2", |n| n.build_all(Core::TableRemove, &n.inputs)),
    one("LookupTableSize LookupTableSizeV2", |n| n[0].apply(Core::TableSize)),
    many("LookupTableExport LookupTableExportV2", |n| {
        n.build_all(Core::TableExport { key: n.output(0), value: n.output(1) }, &n.inputs)
    }),
];

fn resource_name(n: &Node<'_>) -> String {
    let own =
        || n.location.borrow().name().map_or_else(|| format!("resource{}", n.function().op_capacity()), String::from);
    let name = Some(n.text("shared_name")).filter(|name| !name.is_empty()).unwrap_or_else(own);
    Some(n.text("container"))
        .filter(|container| !container.is_empty())
        .map_or(name.clone(), |container| format!("{container}/{name}"))
}

fn variable<'e>(n: &Node<'e>) -> Term<'e> {
    let held = match n.output_types.first() {
        Some(Type::Resource(Some(held))) => held.as_tensor().map(|tensor| tensor.shape.clone()),
        _ => None,
    };
    let shape = n.optional("shape").or(held).unwrap_or(Shape::UNRANKED);
    let (name, ty) = (resource_name(n), TensorType::new(n.element_type("dtype"), shape));
    if name.ends_with(ANONYMOUS) {
        return n.build(Core::LocalVariable { ty: ty.into() }, &[]);
    }
    let ty = n.variables.borrow_mut().entry(name.clone()).or_insert(Variable { ty, initial: None }).ty.clone();
    n.build(Core::Variable { name, ty: ty.into() }, &[])
}

fn temporary_variable<'e>(n: &Node<'e>) -> Term<'e> {
    n.ignore("var_name shape");
    n.build(Core::LocalVariable { ty: Type::unranked(n.element_type("dtype")) }, &[])
}

fn destroy_temporary_variable<'e>(n: &Node<'e>) -> Term<'e> {
    n.ignore("var_name");
    n[0].read()
}

/// A resource goes when nothing refers to it any more.
fn destroy_resource<'e>(n: &Node<'e>) -> Term<'e> {
    n.ignore("ignore_lookup_error");
    n[0]
}

/// A variable always holds its values to the shape that it declares.
fn assign<'e>(n: &Node<'e>) -> Term<'e> {
    n.ignore("validate_shape");
    n[0].assign(n[1])
}

/// Changes a variable whose elements are like those of input `like`.
fn update<'e>(n: &Node<'e>, like: usize, change: impl FnOnce(Term<'e>) -> Term<'e>) -> Term<'e> {
    n[0].assign(change(n[0].read_as(n[like].dtype())))
}

fn count_up_to<'e>(n: &Node<'e>) -> Term<'e> {
    let count = n[0].read_as(n.output(0));
    n.assert(count.lt(n.integer("limit")), "a counter has reached its limit:", &[count]);
    n[0].assign(count + 1);
    count
}

fn gather_axis<'e>(n: &Node<'e>) -> Term<'e> {
    let batch_dims = n.integer("batch_dims");
    if batch_dims < 0 { n[1].rank() + batch_dims } else { n.int(batch_dims) }
}

/// One value may stand for all updates.
fn scatter_rows<'e>(n: &Node<'e>) -> Term<'e> {
    update(n, 2, |old| {
        scatter(n, old, n[1].expand(-1), n[2].broadcast_to(n.sizes(&[n[1].shape(), old.shape().from(1)])))
    })
}

fn scatter_elements<'e>(n: &Node<'e>) -> Term<'e> {
    update(n, 2, |old| scatter_nd(n, old, n[1], n[2]))
}

fn table<'e>(n: &Node<'e>) -> Term<'e> {
    n.ignore("value_shape initial_num_buckets max_load_factor");
    let table = n.build(
        Core::Table { name: resource_name(n), key: n.element_type("key_dtype"), value: n.element_type("value_dtype") },
        &[],
    );
    if let Some(unused) = n.inputs.iter().map(|key| key.id).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty())
    {
        if n[0].known_shape().element_count().is_some_and(|count| count != 1) {
            return n.refuse("keys that are vectors are not supported");
        }
        n.set_note(table, Some(Note::DenseTable { unused }));
    } else {
        n.set_note(table, Some(Note::Table { value_shape: n.optional("value_shape").unwrap_or(Shape::fixed(&[])) }));
    }
    table
}

/// The shape of the default says what shape a value has, so it cannot be a default for each key.
fn find<'e>(n: &Node<'e>) -> Term<'e> {
    let default = match n.note(n[0]) {
        Some(Note::Table { value_shape }) if n[2].known_shape().meet(&value_shape).is_none() => {
            n.refuse(format!("its default must have the shape of one value, {value_shape}"))
        }
        Some(Note::Table { value_shape }) if n[2].known_rank().is_none() => {
            n[2].apply(Core::EnsureShape { shape: value_shape })
        }
        _ => n[2],
    };
    n.build(Core::TableFind, &[n[0], n[1], default])
}

/// A dense table is saved as all its buckets, with a row each.
fn import_table<'e>(n: &Node<'e>) -> Vec<Term<'e>> {
    let [table, mut keys, mut values] = n.first();
    if let Some(Note::DenseTable { unused }) = n.note(table) {
        let flat = keys.reshape([-1]);
        let used = unused.into_iter().fold(flat.eq(flat), |used, key| used & flat.ne(n.term(key))).positions();
        (keys, values) = (flat.gather(used), values.gather(used));
        if values.known_shape().dim(1).size() == Some(1) {
            values = values.squeeze(1);
        }
    }
    n.build_all(Core::TableInsert { clear: true }, &[table, keys, values])
}

/// A constant, or the one constant that the function assigns to a variable, as TensorFlow 2 does with an asset's path.
fn file_name(path: Term<'_>) -> Option<Tensor> {
    let function = path.out.function();
    let Some((Core::Read { .. }, &[handle])) = function.defined_by(path.id?) else { return path.known_value() };
    let assigned = function
        .all_ops()
        .into_iter()
        .filter(|&op| function.core(op) == Some(&Core::Assign))
        .map(|op| function.operands(op));
    let variable = |handle| function.defined_by(handle).map(|made| made.0);
    assigned
        .rev()
        .find(|operands| variable(operands[0]) == variable(handle))
        .and_then(|operands| function.constant(operands[1]).cloned())
}

/// The asset whose name ends most like `path`, which may be from the machine that saved the model.
fn asset<'e>(n: &Node<'e>, path: &str) -> Result<(&'e String, &'e Bytes)> {
    const SEPARATORS: [char; 2] = ['/', '\\'];
    let likeness =
        |name: &str| name.rsplit(SEPARATORS).zip(path.rsplit(SEPARATORS)).take_while(|pair| pair.0 == pair.1).count();
    let (assets, file) = (&n.out.assets, path.rsplit(SEPARATORS).next().unwrap_or_default());
    let best = assets.keys().map(|name| likeness(name)).max().filter(|&best| best > 0);
    match Vec::from_iter(assets.iter().filter(|(name, _)| Some(likeness(name)) == best))[..] {
        [only] => Ok(only),
        [] => bail!("its file {file:?} is not among the model's assets"),
        _ => bail!("its file {path:?} could be any of the model's assets named {file:?}"),
    }
}

/// The file is read now, so that the lowered model stands alone.
fn import_vocabulary<'e>(n: &Node<'e>) -> Vec<Term<'e>> {
    let read = || {
        let dtypes = match n[0].id.and_then(|table| n.function().defined_by(table).map(|made| made.0.clone())) {
            Some(Core::Table { key, value, .. }) => [key, value],
            _ => return Err(Error::unsupported("its table is not known")),
        };
        let path = file_name(n[1])
            .ok_or_else(|| Error::unsupported("the name of its file is not constant"))?
            .item::<Bytes>()?;
        let path = String::from_utf8_lossy(&path).into_owned();
        let (name, contents) = asset(n, &path)?;
        let lines = vocabulary_lines(contents, n.integer("vocab_size")).map_err(|error| error.context(name))?;
        let column = |at: usize, attribute| {
            vocabulary_column(&lines, n.integer(attribute), dtypes[at], &n.bytes("delimiter"), n.integer("offset"))
                .map_err(|error| error.context(name))
        };
        Ok([column(0, "key_index")?, column(1, "value_index")?])
    };
    let Some([keys, values]) = n.ok(read()) else { return Vec::new() };
    n.build_all(Core::TableInsert { clear: true }, &[n[0], n.constant(keys), n.constant(values)])
}

/// The first `count` lines, or all if it is negative.
fn vocabulary_lines(contents: &Bytes, count: i64) -> Result<Vec<Bytes>> {
    let lines = contents.split_inclusive(|&byte| byte == b'\n').take(count as usize);
    let lines: Vec<Bytes> =
        lines.map(|line| line.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect()).collect();
    ensure!(count < 0 || lines.len() as i64 == count, "it has {} lines, but {count} are declared", lines.len());
    lines.iter().position(Bytes::is_empty).map_or(Ok(()), |at| bail!("line {} is empty", at + 1))?;
    Ok(lines)
}

fn vocabulary_column(lines: &[Bytes], index: i64, dtype: DType, delimiter: &[u8], offset: i64) -> Result<Tensor> {
    const LINE_NUMBER: i64 = -1;
    const WHOLE_LINE: i64 = -2;
    if index == LINE_NUMBER {
        return Ok(Tensor::vector((0..lines.len() as i64).map(|number| number.wrapping_add(offset))).cast(dtype)?);
    }
    let field = |line: &Bytes| match line.split(|byte| delimiter.contains(byte)).nth(index as usize) {
        _ if index == WHOLE_LINE => Ok(line.clone()),
        Some(field) => Ok(line.slice_ref(field)),
        None => bail!("the line {line:?} has no column {index}"),
    };
    fn numbers<T: std::str::FromStr + tfmill_tensor::Element>(fields: &[Bytes]) -> Result<Tensor> {
        let parse = |field: &Bytes| {
            String::from_utf8_lossy(field).trim().parse::<T>().or_else(|_| bail!("{field:?} is not a {}", T::DTYPE))
        };
        Ok(Tensor::vector(fields.iter().map(parse).collect::<Result<Vec<T>>>()?))
    }
    let fields = lines.iter().map(field).collect::<Result<Vec<Bytes>>>()?;
    match dtype {
        DType::String => Ok(Tensor::vector(fields)),
        _ if dtype.is_integer() => Ok((numbers::<i64>(&fields)?).cast(dtype)?),
        _ => Ok(numbers::<f64>(&fields)?.cast(dtype)?),
    }
}
