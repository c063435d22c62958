//! The functions of `crate::typed`. `mongezium/codec/typed.py` describes them and their plans.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::extract::Style;
use crate::typed::strict::{self, Node};
use crate::typed::structs::{self, Type};
use crate::typed::{assemble, shape, Scalar, Written};

type Bytes<'py> = Bound<'py, PyBytes>;
type Cells<'py> = Vec<Option<Bytes<'py>>>;
/// A type's name, and what describes it further.
type Described<'py> = (String, Bound<'py, PyAny>);

/// Deeper schemas are refused.
const MAX_NESTING: usize = 100;

#[pyclass(frozen)]
struct AvroPlan(strict::Plan);

#[pymethods]
impl AvroPlan {
    #[new]
    fn new(nodes: Vec<Described>) -> PyResult<Self> {
        Ok(Self(strict::Plan(nodes.into_iter().map(node).collect::<PyResult<_>>()?)))
    }

    fn write<'py>(&self, py: Python<'py>, events: Vec<Bytes<'py>>, member: &str) -> Cells<'py> {
        let events = contents(&events);
        cells(py, py.detach(|| self.0.write(&events, member.as_bytes())))
    }
}

fn node((name, detail): Described) -> PyResult<Node> {
    Ok(match name.as_str() {
        "array" => Node::Array(detail.extract()?),
        "map" => Node::Map(detail.extract()?),
        "union" => Node::Union(detail.extract()?),
        "record" => {
            let fields: Vec<(_, _, _, _)> = detail.extract()?;
            let field = |(name, node, absent, demanded)| strict::Field { name, node, absent, demanded };
            Node::Record(strict::Record::new(fields.into_iter().map(field).collect()))
        }
        _ => Node::Scalar(scalar(&name, &detail)?),
    })
}

fn scalar(name: &str, detail: &Bound<PyAny>) -> PyResult<Scalar> {
    Ok(match name {
        "null" => Scalar::Null,
        "boolean" => Scalar::Boolean,
        "int" => Scalar::Int,
        "long" => Scalar::Long,
        "float" => Scalar::Float,
        "double" => Scalar::Double,
        "bytes" => Scalar::Bytes,
        "string" => Scalar::String,
        "uuid" => Scalar::Uuid,
        "json" => Scalar::Json(style(detail.extract()?)?),
        "timestamp" => Scalar::Timestamp { ticks_per_ms: detail.extract()? },
        "fixed" => Scalar::Fixed { size: detail.extract()? },
        "decimal" => {
            let (precision, scale, size): (u32, u16, Option<u16>) = detail.extract()?;
            Scalar::Decimal { precision, scale: scale.into(), size: size.map(usize::from) }
        }
        "enum" => Scalar::Enum(detail.extract::<Vec<Vec<u8>>>()?.into_iter().zip(0..).collect()),
        _ => return Err(unknown(name)),
    })
}

#[pyclass(frozen)]
struct StructPlan(structs::Plan);

#[pymethods]
impl StructPlan {
    #[new]
    fn new(schema: Bound<PyAny>, style: usize, old_exponents: bool) -> PyResult<Self> {
        Ok(Self(structs::Plan {
            schema: connect_schema(&schema, 0)?,
            style: self::style(style)?,
            old_exponents,
        }))
    }
}

fn connect_schema(described: &Bound<PyAny>, depth: usize) -> PyResult<structs::Schema> {
    if depth > MAX_NESTING {
        return Err(PyValueError::new_err("the schema is nested too deeply for a plan"));
    }
    let (name, optional, detail): (String, bool, Bound<PyAny>) = described.extract()?;
    let kind = match name.as_str() {
        "boolean" => Type::Boolean,
        "int32" => Type::Int32,
        "int64" => Type::Int64,
        "float32" => Type::Float32,
        "float64" => Type::Float64,
        "string" => Type::String,
        "bytes" => Type::Bytes,
        "decimal" => Type::Decimal { scale: detail.extract()? },
        "array" => Type::Array(Box::new(connect_schema(&detail, depth + 1)?)),
        "map" => Type::Map(Box::new(connect_schema(&detail, depth + 1)?)),
        "struct" => {
            let fields: Vec<(String, Bound<PyAny>, Option<Vec<u8>>)> = detail.extract()?;
            let fields = fields.into_iter().map(|(name, schema, absent)| {
                Ok(structs::Field::new(name, connect_schema(&schema, depth + 1)?, absent))
            });
            Type::Struct(structs::Struct::new(fields.collect::<PyResult<_>>()?))
        }
        _ => return Err(unknown(&name)),
    };
    Ok(structs::Schema { kind, optional })
}

#[pyfunction]
fn write_structs<'py>(
    py: Python<'py>,
    documents: Vec<Bytes<'py>>,
    plans: Vec<Option<Bound<'py, StructPlan>>>,
) -> Cells<'py> {
    let plans = plans.iter().map(|plan| plan.as_ref().map(|plan| &plan.get().0));
    let pairs: Vec<_> = contents(&documents).into_iter().zip(plans).collect();
    cells(py, py.detach(|| structs::write(&pairs)))
}

#[pyfunction]
fn inferred_shapes<'py>(py: Python<'py>, documents: Vec<Bytes<'py>>, merges: bool) -> Cells<'py> {
    let documents = contents(&documents);
    cells(py, py.detach(|| shape::shapes(&documents, merges)))
}

#[pyfunction]
fn assembled<'py>(py: Python<'py>, names: Vec<String>, rows: Vec<Vec<Option<Bytes<'py>>>>) -> Cells<'py> {
    let rows: Vec<Vec<&[u8]>> = rows.iter().map(|row| row.iter().map(content).collect()).collect();
    cells(py, py.detach(|| Written::of(&rows, |row, out| assemble::document(&names, row, out))))
}

fn content<'a>(object: &'a Option<Bytes>) -> &'a [u8] {
    object.as_ref().map_or(&[], |object| object.as_bytes())
}

fn contents<'a>(objects: &'a [Bytes]) -> Vec<&'a [u8]> {
    objects.iter().map(|object| object.as_bytes()).collect()
}

fn cells(py: Python<'_>, Written { bytes, ranges }: Written) -> Cells<'_> {
    ranges.into_iter().map(|range| range.map(|range| PyBytes::new(py, &bytes[range]))).collect()
}

fn style(number: usize) -> PyResult<Style> {
    Style::ALL
        .get(number)
        .copied()
        .ok_or_else(|| PyValueError::new_err(format!("{number} is not a valid Style")))
}

fn unknown(name: &str) -> PyErr {
    PyValueError::new_err(format!("a plan has no type {name:?}"))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<AvroPlan>()?;
    module.add_class::<StructPlan>()?;
    module.add_function(wrap_pyfunction!(assembled, module)?)?;
    module.add_function(wrap_pyfunction!(inferred_shapes, module)?)?;
    module.add_function(wrap_pyfunction!(write_structs, module)?)
}
