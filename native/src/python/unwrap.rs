//! The functions of `crate::unwrap`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::unwrap::avro::{self, Kind, Schema};
use crate::unwrap::{self as core, Adjustment, Plan, Written};

const MAX_SCHEMA_DEPTH: usize = 100;

type Bytes<'py> = Bound<'py, PyBytes>;
type Column<'py> = Vec<Option<Bytes<'py>>>;

impl FromPyObject<'_, '_> for Adjustment {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match given.extract::<String>()?.as_str() {
            "none" => Ok(Self::None),
            "avro" => Ok(Self::Avro),
            "avro_unicode" => Ok(Self::AvroUnicode),
            other => Err(PyValueError::new_err(format!("{other} is no way to adjust names"))),
        }
    }
}

#[pyclass(frozen)]
struct UnwrapPlan(Plan);

#[pymethods]
impl UnwrapPlan {
    #[new]
    fn new(plan: Plan) -> Self {
        Self(plan)
    }

    /// The fields of `Unwrapped` in `mongezium/codec/unwrap.py`.
    fn unwrap<'py>(
        &self,
        py: Python<'py>,
        events: Vec<Bytes<'py>>,
        added: Vec<Bytes<'py>>,
    ) -> (Column<'py>, Column<'py>, Column<'py>, Column<'py>, usize) {
        let (events, added) = (contents(&events), contents(&added));
        let batch = py.detach(|| core::unwrap(&events, &added, &self.0));
        let mut schemas = vec![None; batch.schemas.len()];
        for (text, &number) in &batch.schemas {
            schemas[number] = Some(PyBytes::new(py, text));
        }
        let objects = |written: Option<&Written>| {
            let payload = written.map(|each| PyBytes::new(py, &batch.payloads[each.payload.clone()]));
            (payload, written.and_then(|each| schemas[each.schema?].clone()))
        };
        let rows = || batch.rows.iter().map(Option::as_ref);
        let (keys, key_schemas) = rows().map(|row| objects(row.map(|row| &row.key))).unzip();
        let (values, value_schemas) =
            rows().map(|row| objects(row.and_then(|row| row.value.as_ref()))).unzip();
        (keys, key_schemas, values, value_schemas, rows().flatten().filter(|row| row.incomplete).count())
    }
}

/// Writes JsonConverter's payloads of one schema in Avro, each after the prefix.
#[pyclass(frozen)]
struct JsonToAvro {
    schema: Schema,
    prefix: Vec<u8>,
}

#[pymethods]
impl JsonToAvro {
    #[new]
    fn new(layout: &Bound<'_, PyAny>, prefix: &[u8]) -> PyResult<Self> {
        Ok(Self { schema: schema(layout, 0)?, prefix: prefix.to_vec() })
    }

    /// It keeps the GIL, which would take longer to get back than one record takes.
    fn write<'py>(&self, py: Python<'py>, payload: &[u8]) -> Option<Bytes<'py>> {
        self.written(payload).map(|record| PyBytes::new(py, &record))
    }

    fn write_all<'py>(&self, py: Python<'py>, payloads: Vec<Bytes<'py>>) -> Column<'py> {
        let payloads = contents(&payloads);
        let records: Vec<_> = py.detach(|| payloads.iter().map(|payload| self.written(payload)).collect());
        records.into_iter().map(|record| record.map(|record| PyBytes::new(py, &record))).collect()
    }
}

impl JsonToAvro {
    fn written(&self, payload: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity(self.prefix.len() + payload.len());
        out.extend_from_slice(&self.prefix);
        avro::write(&mut out, &self.schema, payload).map(|()| out)
    }
}

/// From a `Layout` of `mongezium/codec/unwrap.py`.
fn schema(layout: &Bound<'_, PyAny>, depth: usize) -> PyResult<Schema> {
    if depth > MAX_SCHEMA_DEPTH {
        return Err(PyValueError::new_err("the schema is nested too deeply"));
    }
    let (kind, present, null, members): (String, _, _, Vec<(Bytes, Bound<PyAny>)>) = layout.extract()?;
    let mut members =
        members.iter().map(|(name, each)| Ok((name.as_bytes().to_vec(), schema(each, depth + 1)?)));
    let kind = match kind.as_str() {
        "int8" | "int16" | "int32" | "int64" => Kind::Integer,
        "float64" => Kind::Double,
        "boolean" => Kind::Boolean,
        "string" => Kind::String,
        "bytes" => Kind::Bytes,
        "struct" => Kind::Struct(members.collect::<PyResult<_>>()?),
        "array" => Kind::Array(members.next().unwrap_or(Err(PyValueError::new_err("no items")))?.1.into()),
        other => return Err(PyValueError::new_err(format!("the type {other} is not written natively"))),
    };
    Ok(Schema { kind, present, null })
}

fn contents<'a>(objects: &'a [Bytes]) -> Vec<&'a [u8]> {
    objects.iter().map(|each| each.as_bytes()).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<UnwrapPlan>()?;
    module.add_class::<JsonToAvro>()
}
