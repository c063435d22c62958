//! A map that keeps its order, as Python's dict does.

use std::borrow::Cow;
use std::collections::HashMap;

pub type Name<'a> = Cow<'a, str>;

/// Up to this many names are quicker to compare than to hash.
const FEW: usize = 48;

pub struct Fields<'a, V> {
    entries: Vec<(Name<'a>, V)>,
    /// Only for more than `FEW` entries.
    places: Option<HashMap<Name<'a>, usize>>,
}

impl<V> Default for Fields<'_, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), places: None }
    }
}

impl<'a, V> Fields<'a, V> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: Vec::with_capacity(capacity), places: None }
    }

    pub fn entries(&self) -> &[(Name<'a>, V)] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<(Name<'a>, V)> {
        self.entries
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&V> {
        self.place(name).map(|place| &self.entries[place].1)
    }

    /// As `get`, but quicker if the field is at that place.
    pub fn get_at(&self, place: usize, name: &str) -> Option<&V> {
        match self.entries.get(place) {
            Some((found, value)) if found == name => Some(value),
            _ => self.get(name),
        }
    }

    /// `None` if the name was taken.
    pub fn add(&mut self, name: Name<'a>, value: V) -> Option<()> {
        self.set(name, value).is_none().then_some(())
    }

    /// Returns the value that it replaces, whose place it keeps.
    #[inline]
    pub fn set(&mut self, name: Name<'a>, value: V) -> Option<V> {
        if let Some(place) = self.place(&name) {
            return Some(std::mem::replace(&mut self.entries[place].1, value));
        }
        if self.entries.len() >= FEW {
            let all = || self.entries.iter().map(|(name, _)| name.clone()).zip(0..).collect();
            self.places.get_or_insert_with(all).insert(name.clone(), self.entries.len());
        }
        self.entries.push((name, value));
        None
    }

    #[inline]
    fn place(&self, name: &str) -> Option<usize> {
        match &self.places {
            Some(places) => places.get(name).copied(),
            None => self.entries.iter().position(|(found, _)| found == name),
        }
    }
}
