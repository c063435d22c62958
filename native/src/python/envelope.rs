//! The class of `crate::envelope`.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::style;
use crate::envelope::{Plan, Template};

/// The members of a `Template`, with the record's `op` after the operation.
type GivenTemplate = (String, Py<PyString>, bool, bool, [String; 8]);
type Objects<'py> = Vec<Bound<'py, PyBytes>>;
type Columns<'py> = (Objects<'py>, Objects<'py>, Objects<'py>, Vec<Bound<'py, PyString>>);

#[pyclass(frozen)]
struct EnvelopePlan {
    plan: Plan,
    ops: Vec<Py<PyString>>,
}

#[pymethods]
impl EnvelopePlan {
    #[new]
    fn new(templates: Vec<GivenTemplate>, key_style: usize, json_style: usize) -> PyResult<Self> {
        let (templates, ops) = templates
            .into_iter()
            .map(|(operation, op, has_before, has_after, pieces)| {
                (Template { operation, has_before, has_after, pieces }, op)
            })
            .unzip();
        Ok(Self {
            plan: Plan { templates, key_style: style(key_style)?, json_style: style(json_style)? },
            ops,
        })
    }

    /// The keys, values, tokens and ops, or None if the batch is left to Python.
    fn write<'py>(&self, py: Python<'py>, events: Objects<'py>, now: u64) -> Option<Columns<'py>> {
        let events: Vec<&[u8]> = events.iter().map(|event| event.as_bytes()).collect();
        let (rows, bytes) = py.detach(|| self.plan.write(&events, now))?;
        let (mut keys, mut values, mut tokens, mut ops) = Columns::default();
        for row in rows {
            // A snapshot's chunk has one token.
            let same = tokens.last().filter(|last| last.as_bytes() == &bytes[row.token.clone()]).cloned();
            tokens.push(same.unwrap_or_else(|| PyBytes::new(py, &bytes[row.token])));
            keys.push(PyBytes::new(py, &bytes[row.key]));
            values.push(PyBytes::new(py, &bytes[row.value]));
            ops.push(self.ops[row.template].bind(py).clone());
        }
        Some((keys, values, tokens, ops))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<EnvelopePlan>()
}
