//! The little of HDF5 that Keras uses: groups, attributes that are text, and arrays of numbers.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hdf5_reader::error::Error as ReadError;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;
use hdf5_reader::{Attribute, ByteOrder, Dataset, Datatype, ExternalLinkResolver, Hdf5File, OpenOptions};
use tfmill_ir::{Error, Result};
use tfmill_tensor::{Bytes, DType, Tensor};

use super::{FETCH_AGAIN, check_expansion};

const MAX_PATH_BYTES: usize = 4096;
/// The layout class of a dataset that is pieced together from others.
const VIRTUAL: u8 = 3;
/// The type of a link to an object in another file.
const EXTERNAL: u8 = 64;
const FOLLOWS_NO_PATH: &str = "tfmill follows no path in a model: save it with Keras";

pub struct Hdf5 {
    pub path: PathBuf,
    pub root: Group,
    bytes: Bytes,
    file: Hdf5File,
    /// The bytes of the tensors that have been read.
    unpacked: Cell<u64>,
}

/// All that lies under a group, by its path from there.
#[derive(Default)]
pub struct Tree {
    pub groups: BTreeMap<String, Group>,
    pub datasets: BTreeMap<String, Dataset>,
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    Error::invalid(format!("{} is damaged or cut off: {}", path.display(), cause.escape_debug())).with_help(FETCH_AGAIN)
}

/// The name of the virtual dataset at which the reader has failed, if it has at one.
fn virtual_dataset(error: &ReadError) -> Option<&str> {
    let ReadError::Context { path, source } = error else { return None };
    if !matches!(**source, ReadError::UnsupportedLayoutClass(VIRTUAL)) {
        return virtual_dataset(source);
    }
    let quoted = path.split_once('\'').and_then(|(_, rest)| rest.rsplit_once('\''));
    Some(quoted.map_or(path.as_str(), |(name, _)| name))
}

/// The error without the places that it has passed.
fn root_cause(error: &ReadError) -> &ReadError {
    match error {
        ReadError::Context { source, .. } => root_cause(source),
        _ => error,
    }
}

/// Fails at a link to another file. Without a resolver, the reader would pass over it in silence.
struct RefuseLinks;

impl ExternalLinkResolver for RefuseLinks {
    fn resolve_external_link(&self, _: &str) -> hdf5_reader::error::Result<Option<Hdf5File>> {
        Err(ReadError::UnsupportedLinkType(EXTERNAL))
    }
}

impl Hdf5 {
    pub fn open(bytes: Bytes, path: &Path) -> Result<Hdf5> {
        // These options have no resolver that opens another file.
        let options =
            OpenOptions::default().with_chunk_cache_bytes(0).with_external_link_resolver(Arc::new(RefuseLinks));
        let file = Hdf5File::from_owner(bytes.clone(), options).map_err(|cause| damaged(path, cause))?;
        let length = file.superblock().eof_address;
        if length > bytes.len() as u64 {
            let message = format!("{} is cut off: it has {} of its {length} bytes", path.display(), bytes.len());
            return Err(Error::invalid(message).with_help(FETCH_AGAIN));
        }
        let root = file.root_group().map_err(|cause| damaged(path, cause))?;
        Ok(Hdf5 { path: path.into(), root, bytes, file, unpacked: Cell::new(0) })
    }

    fn checked<T>(&self, result: hdf5_reader::error::Result<T>) -> Result<T> {
        let file = self.path.display();
        result.map_err(|cause| match (root_cause(&cause), virtual_dataset(&cause)) {
            (_, Some(name)) => {
                let message = format!("{file}: {name:?} is a virtual dataset, whose values are stored elsewhere");
                Error::unsupported(message).with_help(FOLLOWS_NO_PATH)
            }
            (ReadError::UnsupportedLinkType(EXTERNAL), _) => {
                let message = format!("{file}: a part of it is behind an external link to another file");
                Error::unsupported(message).with_help(FOLLOWS_NO_PATH)
            }
            (ReadError::UnsupportedFilter(filter), _) => {
                let message = format!("{file}: its weights are compressed in a way that tfmill cannot read ({filter})");
                Error::unsupported(message).with_help("save it without compression, or with gzip")
            }
            _ => damaged(&self.path, &cause),
        })
    }

    /// An attribute of the root.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        Ok(self.texts(&self.root, name)?.map(|parts| parts.concat()))
    }

    /// An attribute that is a list of strings. Keras splits a long one into `NAME0`, `NAME1` and so on.
    pub fn texts(&self, group: &Group, name: &str) -> Result<Option<Vec<String>>> {
        let attributes = self.checked(group.attributes())?;
        let by_name = BTreeMap::from_iter(attributes.iter().map(|attribute| (attribute.name.as_str(), attribute)));
        let parts: Vec<&Attribute> = match by_name.get(name) {
            Some(whole) => vec![whole],
            None => (0..).map_while(|number| by_name.get(&*format!("{name}{number}")).copied()).collect(),
        };
        let mut texts = Vec::new();
        // An empty list is stored as an array of floats.
        for part in parts.iter().filter(|part| !part.shape.contains(&0)) {
            texts.extend(self.checked(part.read_strings())?);
        }
        Ok((!parts.is_empty()).then_some(texts))
    }

    /// Of the root's members, only those whose names are `wanted` are entered.
    pub fn tree(&self, wanted: impl Fn(&str) -> bool) -> Result<Tree> {
        let mut tree = Tree::default();
        let mut entered = BTreeSet::new();
        let mut pending = vec![(String::new(), self.root.clone())];
        while let Some((prefix, group)) = pending.pop() {
            if prefix.len() > MAX_PATH_BYTES || !entered.insert(group.address()) {
                return Err(damaged(&self.path, "its groups hold one another, or are nested too deeply"));
            }
            // Keras on Windows has written backslashes.
            let path = |name: &str| prefix.clone() + &name.replace('\\', "/");
            let (groups, datasets) = self.checked(group.members())?;
            tree.datasets.extend(datasets.into_iter().map(|dataset| (path(dataset.name()), dataset)));
            for inner in groups.into_iter().filter(|inner| !prefix.is_empty() || wanted(inner.name())) {
                tree.groups.insert(path(inner.name()), inner.clone());
                pending.push((path(inner.name()) + "/", inner));
            }
        }
        Ok(tree)
    }

    pub fn tensor(&self, dataset: &Dataset) -> Result<Tensor> {
        let Some((dtype, is_little_endian)) = element_type(dataset.dtype()) else {
            let message = format!("{}: {:?} does not hold numbers", self.path.display(), dataset.name());
            return Err(Error::unsupported(message));
        };
        let length = self.checked(dataset.raw_byte_len())?;
        self.unpacked.set(self.unpacked.get().saturating_add(length as u64));
        check_expansion(self.unpacked.get(), self.bytes.len() as u64, &self.path)?;
        let header = self.checked(self.file.get_or_parse_header(dataset.address()))?;
        if header.messages.iter().any(|message| matches!(message, HdfMessage::ExternalFiles(_))) {
            let message = format!("{}: {:?} is stored in another file", self.path.display(), dataset.name());
            return Err(Error::unsupported(message).with_help(FOLLOWS_NO_PATH));
        }
        let bytes = match self.in_place(&header.messages, length) {
            Some(bytes) if is_little_endian => bytes,
            _ if is_little_endian => self.checked(dataset.read_raw_bytes())?.into(),
            _ => self.checked(dataset.read_native_bytes())?.into(),
        };
        let shape = Vec::from_iter(dataset.shape().iter().map(|&size| size as usize));
        Tensor::from_bytes(dtype, &shape, bytes).map_err(|cause| damaged(&self.path, cause))
    }

    /// The bytes of an array that is stored in one piece, as Keras stores all.
    fn in_place(&self, header: &[HdfMessage], length: usize) -> Option<Bytes> {
        let start = header.iter().find_map(|message| match message {
            HdfMessage::DataLayout(message) => match message.layout {
                DataLayout::Contiguous { address, .. } => Some(address),
                _ => None,
            },
            _ => None,
        })?;
        Some(self.bytes.slice_ref(self.bytes.get(usize::try_from(start).ok()?..)?.get(..length)?))
    }
}

/// And whether it is little-endian.
fn element_type(stored: &Datatype) -> Option<(DType, bool)> {
    let (fits, size, order): (fn(DType) -> bool, _, _) = match *stored {
        Datatype::FloatingPoint { size, byte_order } => {
            (|dtype| dtype.is_float() && dtype != DType::BF16, size, byte_order)
        }
        Datatype::FixedPoint { size, signed: true, byte_order } => (DType::is_signed, size, byte_order),
        Datatype::FixedPoint { size, signed: false, byte_order } => (DType::is_unsigned, size, byte_order),
        Datatype::Opaque { size: 2, .. } => return Some((DType::BF16, true)),
        Datatype::Enum { ref base, .. } => return element_type(base),
        _ => return None,
    };
    let dtype = DType::ALL.into_iter().find(|&dtype| fits(dtype) && dtype.size() == Some(size.into()))?;
    Some((dtype, order == ByteOrder::LittleEndian))
}
