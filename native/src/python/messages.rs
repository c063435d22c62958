//! The functions of `crate::messages`.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::messages::excerpt::{self, Fields};
use crate::messages::{json, Documents};

type Objects<'py> = Vec<Option<Bound<'py, PyBytes>>>;

/// Each JSON object as BSON, or None where it is left to Python.
#[pyfunction]
fn read_json<'py>(py: Python<'py>, texts: Vec<Bound<'py, PyBytes>>) -> Objects<'py> {
    let texts: Vec<&[u8]> = texts.iter().map(|text| text.as_bytes()).collect();
    objects(py, py.detach(|| json::read(&texts)))
}

/// What each document has on these paths, after its index under the name `label`.
#[pyfunction]
fn excerpts<'py>(
    py: Python<'py>,
    documents: Vec<Bound<'py, PyBytes>>,
    paths: Vec<Vec<String>>,
    label: &str,
) -> PyResult<Objects<'py>> {
    let fields = Fields::of(&paths)?;
    let documents: Vec<&[u8]> = documents.iter().map(|document| document.as_bytes()).collect();
    Ok(objects(py, py.detach(|| excerpt::excerpts(&documents, &fields, label.as_bytes()))?))
}

fn objects(py: Python<'_>, Documents { bytes, places }: Documents) -> Objects<'_> {
    places.into_iter().map(|place| place.map(|place| PyBytes::new(py, &bytes[place]))).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_json, module)?)?;
    module.add_function(wrap_pyfunction!(excerpts, module)?)
}
