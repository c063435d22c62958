//! The functions of `crate::project`.

use std::collections::BTreeMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::project::{indented, renamed, Rename, Rule, Rules};

type Events<'py> = Vec<Bound<'py, PyBytes>>;
/// None for an event that is declined.
type Rewritten<'py> = Vec<Option<Bound<'py, PyBytes>>>;
type FlatRule = (bool, bool, BTreeMap<Vec<u8>, usize>);

#[pyclass(frozen)]
struct Hider(Rules);

#[pymethods]
impl Hider {
    #[new]
    fn new(rules: Vec<FlatRule>) -> Self {
        Self(Rules(rules.into_iter().map(|(sent, masked, inner)| Rule { sent, masked, inner }).collect()))
    }

    fn apply<'py>(&self, py: Python<'py>, events: Events<'py>) -> Rewritten<'py> {
        rewritten(py, &events, |event| self.0.hidden(event))
    }
}

#[pyclass(frozen)]
struct Renamer(Vec<Rename>);

#[pymethods]
impl Renamer {
    #[new]
    fn new(renames: Vec<(Vec<String>, String)>) -> PyResult<Self> {
        if renames.iter().any(|(_, name)| name.contains('\0')) {
            return Err(PyValueError::new_err("a field's new name has a NUL, which BSON cannot hold"));
        }
        Ok(Self(renames.into_iter().map(|(steps, name)| Rename { steps, name }).collect()))
    }

    fn apply<'py>(&self, py: Python<'py>, events: Events<'py>) -> Rewritten<'py> {
        rewritten(py, &events, |event| renamed(event, &self.0))
    }
}

#[pyfunction]
fn indent<'py>(py: Python<'py>, texts: Vec<Bound<'py, PyBytes>>, quoted: bool) -> Rewritten<'py> {
    rewritten(py, &texts, |text| Some(indented(text, quoted)))
}

fn rewritten<'py>(
    py: Python<'py>,
    events: &Events<'py>,
    rewrite: impl Fn(&[u8]) -> Option<Vec<u8>> + Sync,
) -> Rewritten<'py> {
    let events: Vec<&[u8]> = events.iter().map(|event| event.as_bytes()).collect();
    let made: Vec<_> = py.detach(|| events.iter().map(|event| rewrite(event)).collect());
    made.into_iter().map(|event| event.map(|event| PyBytes::new(py, &event))).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(indent, module)?)?;
    module.add_class::<Hider>()?;
    module.add_class::<Renamer>()
}
