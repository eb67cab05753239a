//! The objects that the program holds, in one table.
//!
//! A handle is its object's address, but is never followed: it is looked up, so one that is stale,
//! of another type or made up is an error and no crash.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use dashmap::DashMap;
use once_cell::sync::Lazy;
use rouge_device::{Result, Status};

static OBJECTS: Lazy<DashMap<usize, Arc<dyn Any + Send + Sync>>> =
    Lazy::new(|| DashMap::with_shard_amount(16));

/// What C knows a `T` by.
#[repr(transparent)]
pub struct Handle<T>(pub usize, PhantomData<fn() -> T>);

arg!(<T> |raw: Handle<T>| -> Handle<T> { Ok(raw) });

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Default for Handle<T> {
    fn default() -> Self {
        Handle(0, PhantomData)
    }
}

impl<T: Any + Send + Sync> Handle<T> {
    /// Gives an object to the program, which keeps it alive until [`Handle::take`].
    pub fn new(object: &Arc<T>) -> Handle<T> {
        Handle::at(Handle::of(object).0, object)
    }

    /// As [`Handle::new`], under an address of the program's own. The first object there stays.
    pub fn at(address: usize, object: &Arc<T>) -> Handle<T> {
        OBJECTS.entry(address).or_insert_with(|| object.clone());
        Handle(address, PhantomData)
    }

    /// The handle of an object that the program has been given before.
    pub fn of(object: &Arc<T>) -> Handle<T> {
        Handle(Arc::as_ptr(object).addr(), PhantomData)
    }

    /// A handle that came as a plain number.
    pub fn from_raw(raw: usize) -> Handle<T> {
        Handle(raw, PhantomData)
    }

    /// The object, if the handle is valid.
    pub fn find(self) -> Option<Arc<T>> {
        OBJECTS.get(&self.0)?.clone().downcast().ok()
    }

    /// The object.
    pub fn get(self) -> Result<Arc<T>> {
        Ok(self.find().ok_or(Status::InvalidResourceHandle)?)
    }

    /// The object, for the last time.
    pub fn take(self) -> Result<Arc<T>> {
        let removed = OBJECTS.remove_if(&self.0, |_, object| object.is::<T>());
        Ok(removed
            .and_then(|(_, object)| object.downcast().ok())
            .ok_or(Status::InvalidResourceHandle)?)
    }

    /// The same handle, for where C takes either of two types.
    pub fn cast<U>(self) -> Handle<U> {
        Handle(self.0, PhantomData)
    }
}

/// Makes the handle of every `T` that has `gone` invalid.
pub fn forget_all<T: Any>(gone: impl Fn(&T) -> bool) {
    OBJECTS.retain(|_, object| !object.downcast_ref().is_some_and(&gone));
}

/// The handle of some `T` that is `wanted`.
pub fn search<T: Any>(wanted: impl Fn(&T) -> bool) -> Option<Handle<T>> {
    let found = OBJECTS.iter().find(|entry| entry.value().downcast_ref().is_some_and(&wanted));
    found.map(|entry| Handle(*entry.key(), PhantomData))
}

/// Lets objects be passed by handle. An invalid one gives the status.
macro_rules! handled {
    ($($Type:ty => $status:ident),*) => {$(
        arg!(|raw: $crate::ffi::Handle<$Type>| -> std::sync::Arc<$Type> {
            Ok(raw.find().ok_or(rouge_device::Status::$status)?)
        });
    )*};
}
