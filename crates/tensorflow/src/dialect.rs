//! How the `tf` dialect spells types, and the ops that have no counterpart among TensorFlow's own.

use tfmill_ir::{Attribute, Type};
use tfmill_tensor::DType;

pub const PREFIX: &str = "tf.";
pub const IF_REGION: &str = "tf.IfRegion";
pub const CASE_REGION: &str = "tf.CaseRegion";
pub const WHILE_REGION: &str = "tf.WhileRegion";
pub const YIELD: &str = "tf.Yield";
/// A declaration with a `filename` and, where the file was found, its `contents`.
pub const ASSET: &str = "tf_saved_model.asset";

/// For each value of TensorFlow's `DataType`: its name there, in Python and in MLIR, and the type of its elements.
/// A quantised type is the integer type that stores it.
const DATA_TYPES: [(&str, &str, &str, Option<DType>); 24] = [
    ("INVALID", "invalid", "invalid", None),
    ("FLOAT", "float32", "f32", Some(DType::F32)),
    ("DOUBLE", "float64", "f64", Some(DType::F64)),
    ("INT32", "int32", "int32", Some(DType::I32)),
    ("UINT8", "uint8", "uint8", Some(DType::U8)),
    ("INT16", "int16", "int16", Some(DType::I16)),
    ("INT8", "int8", "int8", Some(DType::I8)),
    ("STRING", "string", "string", Some(DType::String)),
    ("COMPLEX64", "complex64", "complex64", Some(DType::C64)),
    ("INT64", "int64", "int64", Some(DType::I64)),
    ("BOOL", "bool", "bool", Some(DType::Bool)),
    ("QINT8", "qint8", "qint8", Some(DType::I8)),
    ("QUINT8", "quint8", "quint8", Some(DType::U8)),
    ("QINT32", "qint32", "qint32", Some(DType::I32)),
    ("BFLOAT16", "bfloat16", "bfloat16", Some(DType::BF16)),
    ("QINT16", "qint16", "qint16", Some(DType::I16)),
    ("QUINT16", "quint16", "quint16", Some(DType::U16)),
    ("UINT16", "uint16", "uint16", Some(DType::U16)),
    ("COMPLEX128", "complex128", "complex128", Some(DType::C128)),
    ("HALF", "float16", "half", Some(DType::F16)),
    ("RESOURCE", "resource", "resource", None),
    ("VARIANT", "variant", "variant", None),
    ("UINT32", "uint32", "uint32", Some(DType::U32)),
    ("UINT64", "uint64", "uint64", Some(DType::U64)),
];

/// The codes of references to a type are this much higher than its own.
const REFERENCE_OFFSET: i32 = 100;

/// One of TensorFlow's element types, which include handles and variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataType(i32);

impl DataType {
    const RESOURCE: DataType = DataType(20);

    pub fn from_code(code: i32) -> DataType {
        DataType(code.rem_euclid(REFERENCE_OFFSET))
    }

    pub fn code_of_enum_name(name: &str) -> Option<i32> {
        let name = name.strip_prefix("DT_")?;
        let known = DATA_TYPES.iter().position(|row| row.0 == name.trim_end_matches("_REF"));
        Some(known.unwrap_or_default() as i32)
    }

    fn find(holds: impl Fn(&(&str, &str, &str, Option<DType>)) -> bool) -> Option<DataType> {
        DATA_TYPES.iter().position(holds).map(|code| DataType(code as i32))
    }

    pub fn from_name(name: &str) -> Option<DataType> {
        DataType::find(|row| row.1 == name)
    }

    pub fn from_attribute(attribute: &Attribute) -> Option<DataType> {
        match attribute {
            Attribute::DType(dtype) => DataType::find(|row| row.3 == Some(*dtype)),
            Attribute::Type(Type::Opaque(text)) => DataType::find(|row| text.strip_prefix("!tf_type.") == Some(row.2)),
            _ => None,
        }
    }

    fn row(self) -> (&'static str, &'static str, &'static str, Option<DType>) {
        *DATA_TYPES.get(self.0 as usize).unwrap_or(&("", "float8 or int4", "narrow", None))
    }

    pub fn name(self) -> &'static str {
        self.row().1
    }

    pub fn dtype(self) -> Option<DType> {
        self.row().3
    }

    pub fn attribute(self) -> Attribute {
        let opaque = || Attribute::Type(Type::Opaque(format!("!tf_type.{}", self.row().2).into()));
        self.dtype().map_or_else(opaque, Attribute::DType)
    }

    /// A tensor of these elements, of any shape.
    pub fn tensor(self) -> Type {
        match self.dtype() {
            Some(dtype) => Type::unranked(dtype),
            None if self == DataType::RESOURCE => Type::Resource(None),
            None => Type::Opaque(format!("tensor<*x!tf_type.{}>", self.row().2).into()),
        }
    }

    /// A TensorFlow 1 reference to a variable of these elements.
    pub fn reference(self) -> Type {
        Type::Opaque(format!("tensor<*x!tf_type.{}ref>", self.row().2).into())
    }
}

/// The element type behind a reference, or in a quantised tensor.
fn hidden_dtype(ty: &Type) -> Option<DType> {
    let Type::Opaque(text) = ty else { return None };
    let name = text.strip_suffix('>')?.split_once("!tf_type.")?.1;
    DataType::find(|row| row.2 == name.trim_end_matches("ref"))?.dtype()
}

pub fn is_reference(ty: &Type) -> bool {
    matches!(ty, Type::Opaque(text) if text.ends_with("ref>"))
}

/// The type of what an op gets when it reads a value of this type.
pub fn dereferenced(ty: &Type) -> Type {
    hidden_dtype(ty).map_or_else(|| ty.clone(), Type::unranked)
}
