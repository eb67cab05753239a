//! A context's textures and surfaces, by the small numbers that kernels know them by.
//!
//! A launch takes a [`Snapshot`] at its first lookup, so its threads share no lock and no counter,
//! and nothing that they read can be freed under them.

use std::sync::Arc;

use parking_lot::Mutex;
use rouge_translator::runtime::texture::Texture;

use super::Description;
use crate::engine::enclose;
use crate::{Context, Result, Status};

struct Object {
    texture: Texture,
    description: Description,
}

/// The objects as they were at some time. The handle of each is its index plus one.
#[derive(Clone, Default)]
pub(crate) struct Snapshot(Arc<Vec<Option<Arc<Object>>>>);

impl Snapshot {
    fn object(&self, handle: u64) -> Option<&Object> {
        self.0.get(handle.checked_sub(1)? as usize)?.as_deref()
    }

    pub fn texture(&self, handle: u64) -> Option<&Texture> {
        self.object(handle).map(|object| &object.texture)
    }
}

#[derive(Default)]
pub struct Objects(Mutex<Table>);

#[derive(Default)]
struct Table {
    current: Snapshot,
    /// The indices that have no object.
    vacant: Vec<usize>,
}

impl Objects {
    /// Makes a texture or a surface in a context, and gives its handle.
    pub fn create(context: &Context, description: Description) -> Result<u64> {
        // The border's colour is rounded here.
        let texture = enclose(|| description.texture(context.device()))?;
        let Table { current, vacant } = &mut *context.textures.0.lock();
        let objects = Arc::make_mut(&mut current.0);
        let index = vacant.pop().unwrap_or(objects.len());
        objects.resize(objects.len().max(index + 1), None);
        objects[index] = Some(Arc::new(Object { texture, description }));
        Ok(index as u64 + 1)
    }

    /// Destroys an object once no kernel can be using it. As on a GPU, any handle will do.
    pub fn destroy(context: &Context, handle: u64) -> Result {
        context.drain()?;
        context.textures.remove(handle);
        Ok(())
    }

    /// What an object was made from.
    pub fn describe(context: &Context, handle: u64) -> Result<Description> {
        let snapshot = context.textures.snapshot();
        Ok(snapshot.object(handle).ok_or(Status::InvalidValue)?.description.clone())
    }

    pub(super) fn remove(&self, handle: u64) {
        let Table { current, vacant } = &mut *self.0.lock();
        if current.object(handle).is_some() {
            let index = handle as usize - 1;
            Arc::make_mut(&mut current.0)[index] = None;
            vacant.push(index);
        }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.0.lock().current.clone()
    }

    pub(crate) fn clear(&self) {
        *self.0.lock() = Table::default();
    }
}
