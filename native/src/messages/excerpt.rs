//! Cuts documents down to the fields that a query reads, and numbers them.

use super::{close, open, Documents};
use crate::bson::{self, Elements, Error, Result};
use crate::spelling::MAX_DEPTH;

/// The fields to keep. One that has none below it is kept whole.
pub struct Fields(Vec<(Vec<u8>, Option<Fields>)>);

impl Fields {
    pub fn of(paths: &[Vec<String>]) -> Result<Self> {
        let mut fields = Self(Vec::new());
        for path in paths {
            if path.len() > MAX_DEPTH {
                return Err(Error::TooDeep);
            }
            fields.add(path);
        }
        Ok(fields)
    }

    fn add(&mut self, path: &[String]) {
        let Some((name, rest)) = path.split_first() else { return };
        let at = self.0.iter().position(|(known, _)| known == name.as_bytes()).unwrap_or_else(|| {
            self.0.push((name.clone().into_bytes(), Some(Self(Vec::new()))));
            self.0.len() - 1
        });
        match &mut self.0[at].1 {
            Some(below) if !rest.is_empty() => below.add(rest),
            below => *below = None,
        }
    }

    fn copy(&self, document: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut elements = Elements::of(document)?;
        while let Some((name, value)) = elements.read()? {
            let Some((_, below)) = self.0.iter().find(|(wanted, _)| wanted == name) else { continue };
            begin(value.kind, name, out);
            match below {
                Some(below) if value.kind == bson::DOCUMENT => {
                    let start = open(out);
                    below.copy(value.data, out)?;
                    close(out, start).ok_or(Error::Length)?;
                }
                _ => out.extend_from_slice(value.data),
            }
        }
        Ok(())
    }
}

/// Each document's `fields`, after its index under the name `label`.
pub fn excerpts(documents: &[&[u8]], fields: &Fields, label: &[u8]) -> Result<Documents> {
    let (mut out, mut places) = (Vec::new(), Vec::with_capacity(documents.len()));
    for (index, document) in (0i32..).zip(documents) {
        let start = open(&mut out);
        begin(bson::INT32, label, &mut out);
        out.extend_from_slice(&index.to_le_bytes());
        fields.copy(document, &mut out)?;
        close(&mut out, start).ok_or(Error::Length)?;
        places.push(Some(start..out.len()));
    }
    Ok(Documents { bytes: out, places })
}

fn begin(kind: u8, name: &[u8], out: &mut Vec<u8>) {
    out.push(kind);
    out.extend_from_slice(name);
    out.push(0);
}
