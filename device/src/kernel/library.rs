//! Loaded PTX and its kernels, apart from any context.
//!
//! Loading reads no function's body. A kernel is translated when it is first launched, so one that
//! Rouge cannot translate does no harm to the others.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Once, OnceLock, Weak};

use memmap2::MmapRaw;
use parking_lot::Mutex;
use rouge_debugger::Cast;
use rouge_ptx::image::{self, Kind, Registers};
use rouge_ptx::{FunctionId, LoadError, display};
use rouge_translator::{Program, Signature};

use super::counters::Counters;
use super::family::Variants;
use super::linker;
use super::variables::Backing;
use crate::check::Reported;
use crate::context::Context;
use crate::device::Device;
use crate::id::unique_id;
use crate::model::{is_named, model};
use crate::workers::isolate;
use crate::{Error, Result, Status, coverage, debugging};

pub struct Library {
    pub(super) id: u64,
    pub(super) source: Arc<Source>,
    kernels: Vec<Arc<Kernel>>,
    /// The `__managed__` variables, which all contexts share.
    pub(super) managed: Mutex<Option<Arc<Backing>>>,
    /// The contexts in which it is a module.
    pub(super) users: Mutex<Vec<Weak<Context>>>,
}

/// A module's PTX.
pub(super) struct Source {
    pub program: Program,
    pub registers: Registers,
    /// What its kernels set, under `rouge coverage`.
    pub flags: Option<MmapRaw>,
    /// What gdb sees of it, under `rouge debug`.
    pub cast: Option<&'static Cast>,
    digest: OnceLock<blake3::Hash>,
}

impl Source {
    /// A hash of the PTX.
    pub fn digest(&self) -> &blake3::Hash {
        self.digest.get_or_init(|| {
            let mut hasher = blake3::Hasher::new();
            for text in self.program.module().compressed_sources() {
                hasher.update(&text.len().to_le_bytes()).update(text);
            }
            hasher.finalize()
        })
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Error {
        let status = match error {
            LoadError::NoPtx => Status::NoKernelImageForDevice,
            LoadError::Unrecognized | LoadError::Corrupt(_) | LoadError::TooLarge(_) => {
                Status::InvalidKernelImage
            }
            LoadError::Utf16 | LoadError::Syntax(_) | LoadError::Link(_) => Status::InvalidPtx,
        };
        status.because(error)
    }
}

impl Error {
    /// If it is that an image has no PTX, gives it the message that `explain` finds.
    pub fn or_no_ptx(self, explain: impl FnOnce() -> Option<String>) -> Error {
        let message = (self.status == Status::NoKernelImageForDevice).then(explain).flatten();
        Error { message: message.map(Into::into).or(self.message), ..self }
    }
}

/// Links in the grid barrier, if a module calls it and does not have it.
fn with_grid_sync(module: rouge_ptx::Module) -> Result<rouge_ptx::Module, LoadError> {
    let lacks = |name| module.function(name).is_some_and(|id| !module[id].is_defined());
    if !lacks("cudaCGGetIntrinsicHandle") && !lacks("cudaCGSynchronize") {
        return Ok(module);
    }
    let barrier = rouge_ptx::Module::parse(include_str!("grid_sync.ptx"))?;
    Ok(rouge_ptx::link_partial([&module, &barrier])?)
}

/// Says, once, that the program runs code that a GPU like the device would refuse.
fn note_if_newer(sm: u32) {
    static NOTED: Once = Once::new();
    let model = model();
    if sm > model.sm {
        NOTED.call_once(|| {
            tracing::info!(
                "a module has no PTX for {model}, so its PTX for sm_{sm} runs, with that \
                 `__CUDA_ARCH__`; build it with `-arch=sm_{}`",
                model.sm
            );
        });
    }
}

/// Fails if the model was named, and such a GPU would take none of these images.
fn check_architecture(images: &[&[u8]]) -> Result {
    let (model, is_text) = (model(), images.iter().all(|it| Kind::of(it) == Kind::Text));
    let status = if is_text { Status::InvalidPtx } else { Status::NoKernelImageForDevice };
    let runs = !is_named() || images.iter().any(|it| image::runs_on(it, model.sm));
    status
        .ensure(runs, format_args!("the image has no code for {model}, which ROUGE_DEVICES names"))
}

impl Library {
    /// Loads PTX, a fatbin, a cubin that carries its PTX, or what a [`Linker`](super::Linker) made.
    /// Bare PTX may have been written by hand, so all of it is checked now.
    pub fn load(image: &[u8]) -> Result<Arc<Library>> {
        isolate(|| {
            if Kind::of(image) != Kind::Text {
                let module = image::load(image, model().sm)?;
                check_architecture(&[image])?;
                return Library::new(module, Registers::of(image, model().sm));
            }
            if !image::has_version(image) {
                let error = image::extract(image, model().sm).err();
                return Err(error.unwrap_or(LoadError::Unrecognized).into());
            }
            check_architecture(&[image])?;
            let library = Library::new(linker::load_text(image)?, Registers::default())?;
            library.program().check(model())?;
            Ok(library)
        })
    }

    /// Each library in a file, as a program would load it. The file may also be a program, an
    /// object file or an archive.
    pub fn load_file(file: &[u8]) -> Result<Vec<Result<Arc<Library>>>> {
        if image::is_text(file) {
            return Ok(vec![Ok(Library::load(file)?)]);
        }
        let modules = image::load_file(file, model().sm)?;
        Ok(modules.into_iter().map(|module| Library::new(module?, Registers::default())).collect())
    }

    /// Links and loads the objects of a program that was compiled in parts. `linked` is the machine
    /// code that nvcc made of them.
    pub fn load_objects(objects: &[&[u8]], linked: &[u8]) -> Result<Arc<Library>> {
        isolate(|| {
            let module = image::load_objects(objects.iter().copied(), model().sm)?;
            check_architecture(objects)?;
            Library::new(module, Registers::of(linked, model().sm))
        })
    }

    fn new(module: rouge_ptx::Module, registers: Registers) -> Result<Arc<Library>> {
        note_if_newer(module.target.sm);
        let module = with_grid_sync(module)?;
        let program = Program::new(module).map_err(|error| Status::InvalidPtx.because(error))?;
        let program = if coverage::is_on() { program.with_coverage() } else { program };
        let cast = debugging::announce(program.module())?;
        let program = program.with_watchlist(cast.map(|it| it.watchlist.clone()));
        let mut source = Source { program, registers, cast, flags: None, digest: OnceLock::new() };
        if let Some(points) = source.program.coverage() {
            let explain =
                |error| Status::OperatingSystem.because(format!("cannot record coverage: {error}"));
            source.flags = coverage::map_flags(source.digest(), points).map_err(explain)?;
        }
        let source = Arc::new(source);
        Ok(Arc::new_cyclic(|library| {
            let kernels = source.program.module().kernels().enumerate();
            let kernels = kernels.map(|(index, (id, _))| Kernel::new(library, &source, index, id));
            let (managed, users) = Default::default();
            let (kernels, source) = (kernels.collect(), source.clone());
            Library { id: unique_id(), kernels, source, managed, users }
        }))
    }

    pub fn program(&self) -> &Program {
        &self.source.program
    }

    /// Its kernels, in source order.
    pub fn kernels(&self) -> &[Arc<Kernel>] {
        &self.kernels
    }

    /// The kernel with this name.
    pub fn kernel(&self, name: &str) -> Result<&Arc<Kernel>> {
        let id = self.source.program.module().function(name);
        Ok(id.and_then(|id| self.kernel_with(id)).ok_or(Status::SymbolNotFound)?)
    }

    pub(super) fn kernel_with(&self, id: FunctionId) -> Option<&Arc<Kernel>> {
        self.kernels.get(self.kernels.binary_search_by_key(&id, |kernel| kernel.id).ok()?)
    }
}

/// A kernel of a library, with the code that has been made for it.
pub struct Kernel {
    library: Weak<Library>,
    pub(super) source: Arc<Source>,
    /// Its place among the library's kernels.
    pub(super) index: usize,
    pub(super) id: FunctionId,
    name: CString,
    source_name: OnceLock<String>,
    signature: Signature,
    pub(super) variants: Variants,
    pub(super) reported: Reported,
    pub(super) counters: Counters,
    /// By the device's ordinal.
    pub(super) preferences: Mutex<HashMap<u32, Preferences>>,
}

impl Kernel {
    fn new(
        library: &Weak<Library>,
        source: &Arc<Source>,
        index: usize,
        id: FunctionId,
    ) -> Arc<Kernel> {
        Arc::new(Kernel {
            library: library.clone(),
            source: source.clone(),
            index,
            id,
            name: CString::new(&*source.program.module()[id].name).unwrap_or_default(),
            source_name: OnceLock::new(),
            signature: source.program.signature(id),
            variants: Variants::default(),
            reported: Reported::default(),
            counters: Counters::default(),
            preferences: Mutex::default(),
        })
    }

    /// Its name in the PTX.
    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// Its parameters and launch bounds.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The library that it is in, unless that has been unloaded.
    pub fn library(&self) -> Result<Arc<Library>> {
        Ok(self.library.upgrade().ok_or(Status::InvalidResourceHandle)?)
    }

    pub(super) fn preferences_on(&self, device: &Device) -> Preferences {
        self.preferences.lock().get(&device.ordinal()).copied().unwrap_or_default()
    }

    /// Where a line of its PTX came from.
    pub(crate) fn place(&self, line: u32) -> rouge_ptx::Place {
        self.source.program.module().place(line)
    }
}

/// Shows the name as the source has it.
impl std::fmt::Display for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Demangling recurses, and this may be a thread with a small stack.
        let mangled = &self.source.program.module()[self.id].name;
        let demangle = || isolate(|| Ok(display::source_name(mangled)));
        f.write_str(self.source_name.get_or_init(|| demangle().unwrap_or_else(|_| mangled.clone())))
    }
}

/// The attributes that the program has set.
#[derive(Clone, Copy, Default)]
pub(super) struct Preferences {
    pub max_dynamic_shared: Option<u32>,
    pub carveout: Option<i32>,
    pub allows_large_clusters: Option<bool>,
}
