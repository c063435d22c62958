//! The module `mongezium.codec._native`.

mod envelope;
mod matching;
mod messages;
mod project;
mod typed;
mod unwrap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyInt, PyList, PyString, PyTuple};

use crate::bson::Error;
use crate::extract::{self as core, Cell, Column, Style};

/// A column's last text and its object: names of operations and collections repeat from row to row.
type LastText<'a, 'py> = Option<(&'a [u8], Bound<'py, PyAny>)>;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        PyValueError::new_err(error.to_string())
    }
}

/// The documents of the array at `path`.
#[pyfunction]
fn split<'py>(py: Python<'py>, document: &[u8], path: Vec<String>) -> PyResult<Bound<'py, PyList>> {
    PyList::new(py, core::split(document, &path)?.into_iter().map(|item| PyBytes::new(py, item)))
}

/// One row per document and one cell per column; None where a path is missing.
#[pyfunction]
fn extract<'py>(
    py: Python<'py>,
    documents: Vec<Bound<'py, PyBytes>>,
    columns: Vec<(Vec<String>, usize)>,
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let columns = columns.into_iter().map(column).collect::<PyResult<Vec<_>>>()?;
    let documents: Vec<&[u8]> = documents.iter().map(|document| document.as_bytes()).collect();
    let table = py.detach(|| core::extract(&documents, &columns))?;
    let mut last_texts = vec![None; columns.len()];
    (0..documents.len())
        .map(|row| {
            let cells = table.cells[row * columns.len()..].iter().zip(&mut last_texts);
            PyTuple::new(py, cells.map(|(cell, last)| object(py, cell, &table.bytes, last)))
        })
        .collect()
}

fn column((path, number): (Vec<String>, usize)) -> PyResult<Column> {
    Ok(Column { path, style: style(number)? })
}

fn style(number: usize) -> PyResult<Style> {
    Style::ALL
        .get(number)
        .copied()
        .ok_or_else(|| PyValueError::new_err(format!("{number} is not a valid Style")))
}

fn object<'a, 'py>(
    py: Python<'py>,
    cell: &Cell<'a>,
    bytes: &[u8],
    last: &mut LastText<'a, 'py>,
) -> Bound<'py, PyAny> {
    match *cell {
        Cell::None => py.None().into_bound(py),
        Cell::Bool(value) => PyBool::new(py, value).to_owned().into_any(),
        Cell::Signed(value) => PyInt::new(py, value).into_any(),
        Cell::Unsigned(value) => PyInt::new(py, value).into_any(),
        Cell::Bytes(ref range) => PyBytes::new(py, &bytes[range.clone()]).into_any(),
        Cell::Text(text) => match last {
            Some((seen, object)) if *seen == text => object.clone(),
            _ => last.insert((text, PyString::new(py, &String::from_utf8_lossy(text)).into_any())).1.clone(),
        },
    }
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    envelope::register(module)?;
    matching::register(module)?;
    messages::register(module)?;
    project::register(module)?;
    typed::register(module)?;
    unwrap::register(module)?;
    module.add_function(wrap_pyfunction!(split, module)?)?;
    module.add_function(wrap_pyfunction!(extract, module)?)
}
