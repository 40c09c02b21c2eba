//! Reads an input and remembers what was read. So a field that nothing here knows, as one from a
//! later release of another tool, is named and not lost.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::Value;

use crate::model::{ObjectKey, items, members, text};

#[derive(Clone)]
pub struct Field<'a> {
    /// Looking at it does not count as carrying it over.
    pub value: &'a Value,
    /// Below `spec`, such as `strategy.canary.steps[2]`.
    path: String,
    record: Rc<Record>,
}

struct Record {
    owner: ObjectKey,
    entered: RefCell<BTreeSet<String>>,
    taken: RefCell<BTreeSet<String>>,
}

impl<'a> Field<'a> {
    pub fn spec_of(object: &'a Value) -> Self {
        Self {
            value: &object["spec"],
            path: String::new(),
            record: Rc::new(Record {
                owner: ObjectKey::of(object),
                entered: RefCell::new([String::new()].into()),
                taken: RefCell::default(),
            }),
        }
    }

    pub fn owner(&self) -> &ObjectKey {
        &self.record.owner
    }

    pub fn path(&self) -> &str {
        self.path.trim_start_matches('.')
    }

    pub fn exists(&self) -> bool {
        !self.value.is_null()
    }

    fn child(&self, step: String, value: &'a Value) -> Self {
        self.record.entered.borrow_mut().insert(self.path.clone());
        Self {
            value,
            path: format!("{}{step}", self.path),
            record: self.record.clone(),
        }
    }

    pub fn at(&self, name: &str) -> Self {
        self.child(format!(".{name}"), &self.value[name])
    }

    pub fn items(&self) -> Vec<Self> {
        let all = items(self.value).iter().enumerate();
        Vec::from_iter(all.map(|(index, item)| self.child(format!("[{index}]"), item)))
    }

    pub fn members(&self) -> Vec<(&'a str, Self)> {
        Vec::from_iter(members(self.value).map(|(name, _)| (name.as_str(), self.at(name))))
    }

    /// It is dealt with, and so is all within it.
    pub fn take(&self) -> &'a Value {
        self.record.taken.borrow_mut().insert(self.path.clone());
        self.value
    }

    /// Takes a member, if it is of the type that `read` reads.
    pub fn read<T>(&self, name: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let member = self.at(name);
        read(member.value).inspect(|_| {
            member.take();
        })
    }

    pub fn get(&self, name: &str) -> Value {
        self.at(name).take().clone()
    }

    pub fn text(&self, name: &str) -> &'a str {
        text(self.at(name).take())
    }

    /// Takes the members that say nothing in a StackSet.
    pub fn skip(&self, names: &[&str]) {
        for name in names {
            self.at(name).take();
        }
    }

    /// Takes the members that have these values.
    pub fn skip_defaults(&self, defaults: Value) {
        for (name, default) in members(&defaults) {
            self.read(name, |value| (value == default).then_some(()));
        }
    }

    /// The outermost fields that say something and were not taken.
    pub fn rest(&self) -> Vec<Self> {
        let is_unset = !self.exists()
            || *self.value == false
            || *self.value == ""
            || self.value.as_array().is_some_and(Vec::is_empty);
        if is_unset || self.record.taken.borrow().contains(&self.path) {
            return Vec::new();
        }
        let is_nested = self.value.is_object() || self.value.is_array();
        if !is_nested || !self.record.entered.borrow().contains(&self.path) {
            return vec![self.clone()];
        }
        let members = self.members().into_iter().map(|(_, member)| member);
        Vec::from_iter(members.chain(self.items()).flat_map(|it| it.rest()))
    }

    /// For an object that is taken whole or not at all.
    pub fn has_no_rest(&self) -> Result<(), String> {
        match self.rest().first() {
            Some(rest) => Err(format!("a StackSet has no place for its `{}`", rest.path())),
            None => Ok(()),
        }
    }
}
