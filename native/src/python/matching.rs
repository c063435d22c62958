//! The functions of `crate::matching`.

use std::cmp::Ordering;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::matching::{Condition, Plain, Test, Verdict, MAX_DEPTH};

/// The fields of `Condition` in `mongezium/codec/matching.py`.
type Plan<'py> = (String, Vec<String>, Vec<Bound<'py, PyBytes>>, Vec<Bound<'py, PyAny>>);

#[pyclass(frozen)]
struct Matcher(Condition);

#[pymethods]
impl Matcher {
    #[new]
    fn new(plan: &Bound<'_, PyAny>) -> PyResult<Self> {
        condition(plan, 0).map(Self)
    }

    /// Whether the document at `within` matches, in each of these; None where MongoDB must say.
    #[pyo3(signature = (documents, within = Vec::new()))]
    fn verdicts(
        &self,
        py: Python<'_>,
        documents: Vec<Bound<'_, PyBytes>>,
        within: Vec<String>,
    ) -> Vec<Verdict> {
        let documents: Vec<&[u8]> = documents.iter().map(|document| document.as_bytes()).collect();
        py.detach(|| documents.iter().map(|document| self.0.verdict_within(document, &within)).collect())
    }
}

fn condition(plan: &Bound<'_, PyAny>, depth: usize) -> PyResult<Condition> {
    let invalid = || PyValueError::new_err("this is not a valid condition");
    let (operator, path, values, inner): Plan = plan.extract()?;
    if depth.max(path.len()) > MAX_DEPTH {
        return Err(invalid());
    }
    let inner = inner.iter().map(|each| condition(each, depth + 1)).collect::<PyResult<Vec<_>>>()?;
    let values = values.iter().map(|each| Plain::operand(each.as_bytes()));
    let mut values = values.collect::<Option<Vec<_>>>().ok_or_else(invalid)?;
    let test = match operator.as_str() {
        "all" => return Ok(Condition::All(inner)),
        "any" => return Ok(Condition::Any(inner)),
        "none" => return Ok(Condition::Not(Box::new(Condition::Any(inner)))),
        "exists" => Test::Exists,
        "among" => Test::among(values),
        "below" => Test::Beyond(Ordering::Less, values.pop().ok_or_else(invalid)?),
        "above" => Test::Beyond(Ordering::Greater, values.pop().ok_or_else(invalid)?),
        _ => return Err(invalid()),
    };
    Ok(Condition::Field(path, test))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Matcher>()
}
