use std::sync::Arc;

use indexmap::IndexMap;
use tfmill_ir::{Result, ensure};
use tfmill_tensor::{Bytes, DType, Tensor, TensorWriter};

/// A key is its bytes, whatever its type.
#[derive(Clone, Debug)]
pub struct Table {
    key: DType,
    value: DType,
    value_shape: Vec<usize>,
    /// Each value is a slice of the tensor that it was inserted with.
    entries: IndexMap<Bytes, (Arc<Tensor>, usize)>,
}

impl Table {
    pub fn new(key: DType, value: DType) -> Table {
        Table { key, value, value_shape: Vec::new(), entries: IndexMap::new() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn keys(&self, keys: &Tensor) -> Result<Vec<Bytes>> {
        ensure!(keys.dtype() == self.key, "the table has {} keys, not {}", self.key, keys.dtype());
        Ok(match (keys.bytes(), self.key.size()) {
            (Some(bytes), Some(size)) => bytes.chunks(size).map(|key| bytes.slice_ref(key)).collect(),
            _ => keys.values()?.to_vec(),
        })
    }

    fn check_values(&self, dtype: DType, shape: &[usize]) -> Result<()> {
        ensure!(dtype == self.value, "the table has {} values, not {dtype}", self.value);
        let fits = self.entries.is_empty() || shape == self.value_shape;
        ensure!(fits, "the table has values of shape {:?}, not {shape:?}", self.value_shape);
        Ok(())
    }

    pub fn find(&self, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.check_values(default.dtype(), default.shape())?;
        let mut writer = TensorWriter::new(self.value, &[keys.shape(), default.shape()].concat())?;
        for key in self.keys(keys)? {
            let (source, row) = self.entries.get(&key).map_or((default, 0), |(source, row)| (source, *row));
            writer.push(source, row * default.len(), default.len());
        }
        Ok(writer.finish()?)
    }

    pub fn insert(&mut self, keys: &Tensor, values: &Tensor, clear: bool) -> Result<()> {
        let (each, shape) = (self.keys(keys)?, values.shape());
        ensure!(shape.starts_with(keys.shape()), "keys of shape {:?} have values of shape {shape:?}", keys.shape());
        // A table that is replaced may change the shape of its values.
        self.check_values(values.dtype(), if clear { &self.value_shape } else { &shape[keys.rank()..] })?;
        if clear {
            self.entries.clear();
        }
        self.value_shape = shape[keys.rank()..].to_vec();
        let source = Arc::new(values.clone());
        self.entries.extend(each.into_iter().enumerate().map(|(row, key)| (key, (source.clone(), row))));
        Ok(())
    }

    pub fn remove(&mut self, keys: &Tensor) -> Result<()> {
        let removed: rustc_hash::FxHashSet<Bytes> = self.keys(keys)?.into_iter().collect();
        self.entries.retain(|key, _| !removed.contains(key));
        Ok(())
    }

    pub fn export(&self) -> Result<[Tensor; 2]> {
        let keys = match self.key {
            DType::String => Tensor::vector(self.entries.keys().cloned()),
            dtype => Tensor::from_bytes(dtype, &[self.len()], self.entries.keys().flatten().copied().collect())?,
        };
        let mut values = TensorWriter::new(self.value, &[&[self.len()], &self.value_shape[..]].concat())?;
        let length: usize = self.value_shape.iter().product();
        self.entries.values().for_each(|(source, row)| values.push(source, row * length, length));
        Ok([keys, values.finish()?])
    }
}
