//! Writes raw BSON.

use crate::bson::{self, Value};

pub struct Writer(Vec<u8>);

impl Writer {
    /// A document of the elements that `fill` writes.
    pub fn document(capacity: usize, fill: impl FnOnce(&mut Self) -> Option<()>) -> Option<Vec<u8>> {
        let mut out = Self(Vec::with_capacity(capacity));
        out.body(fill)?;
        Some(out.0)
    }

    /// A subdocument or an array of the elements that `fill` writes.
    pub fn nested(
        &mut self,
        kind: u8,
        name: &[u8],
        fill: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.head(kind, name);
        self.body(fill)
    }

    /// An array, of which `write` is given each item with its name.
    pub fn array<Item>(
        &mut self,
        name: &[u8],
        items: impl IntoIterator<Item = Item>,
        mut write: impl FnMut(&mut Self, &[u8], Item) -> Option<()>,
    ) -> Option<()> {
        self.nested(bson::ARRAY, name, |out| {
            let (mut count, mut digits) = (0_usize, itoa::Buffer::new());
            for item in items {
                let before = out.0.len();
                write(out, digits.format(count).as_bytes(), item)?;
                // An item that is left out leaves no hole.
                count += usize::from(out.0.len() > before);
            }
            Some(())
        })
    }

    pub fn copy(&mut self, name: &[u8], value: Value) -> Option<()> {
        self.head(value.kind, name);
        self.0.extend_from_slice(value.data);
        Some(())
    }

    pub fn string(&mut self, name: &[u8], text: &str) -> Option<()> {
        self.head(bson::STRING, name);
        self.0.extend_from_slice(&u32::try_from(text.len() + 1).ok()?.to_le_bytes());
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0);
        Some(())
    }

    fn head(&mut self, kind: u8, name: &[u8]) {
        self.0.push(kind);
        self.0.extend_from_slice(name);
        self.0.push(0);
    }

    fn body(&mut self, fill: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let start = self.0.len();
        self.0.extend_from_slice(&[0; 4]);
        fill(self)?;
        self.0.push(0);
        let length = u32::try_from(self.0.len() - start).ok()?;
        self.0[start..start + 4].copy_from_slice(&length.to_le_bytes());
        Some(())
    }
}
