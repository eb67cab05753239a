//! What must hold of any bytes that Rouge reads. `fuzz/` and the seeded tests here both try these.
//!
//! Each function panics if its property fails. A result says whether the input was accepted.

use std::fmt::Display;
use std::fs;

use rouge_cache::{Cache, Config, Key};
use rouge_cudart::UnwindTable;
use rouge_ptx::image::{self, Extent};
use rouge_ptx::{Module, display};
use rouge_translator::{Artefact, DeviceModel, Program};

/// A text is refused with a message that is safe to print, or its kernels become well-formed IR.
/// Its DWARF is converted, or is left out.
pub fn ptx(bytes: &[u8]) -> bool {
    explained(image::load(bytes, 80)).is_some_and(translates)
}

fn translates(module: Module) -> bool {
    explained(rouge_debugger::preview(&module, 0));
    let is_sound = explained(module.check()).is_some();
    explained(rouge_ptx::link_partial([&module])).map(|linked| explained(linked.check()));
    let Some(program) = explained(Program::new(module)) else { return false };
    let translate = |(id, kernel): (_, &rouge_ptx::Function)| {
        assert_printable(display::declaration(&kernel.name));
        program.signature(id);
        let mut func = explained(program.translate(id, &DeviceModel::DEFAULT))?.func;
        assert_eq!(rouge_ir::verify(&func), Ok(()), "from the front end:\n{func}");
        rouge_compiler::pipeline::prepare(&mut func);
        assert_eq!(rouge_ir::verify(&func), Ok(()), "once prepared:\n{func}");
        Some(())
    };
    let failures = program.module().kernels().map(translate).filter(Option::is_none).count();
    is_sound && failures == 0
}

/// A fatbin, an ELF file or an archive yields modules or errors. What is measured of an image is
/// all that is read of it.
pub fn image(bytes: &[u8]) -> bool {
    image::needs_compiling(bytes, 90);
    image::Registers::of(bytes, 80).count(b"k");
    let extent = image::length(|count| bytes.get(..count).unwrap_or_default());
    if let (Ok(Extent::Bytes(size)), image::Kind::Fatbin) = (extent, image::Kind::of(bytes))
        && let Some(Ok(texts)) = bytes.get(..size).map(|it| image::extract(it, 80))
    {
        assert_eq!(image::extract(bytes, 80), Ok(texts));
    }
    let modules = explained(image::load_file(bytes, 80));
    modules.is_some_and(|modules| modules.into_iter().all(|module| explained(module).is_some()))
}

/// An ELF file has an unwind table or has none, and a runtime is found in it or is not.
pub fn unwind(bytes: &[u8]) -> bool {
    UnwindTable::parse(bytes).and_then(|table| rouge_cudart::SHIPPED.find(&table)).is_some()
}

/// With these bytes in each of a cache's files, a lookup misses and a store mends it.
pub fn cache(bytes: &[u8]) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let cache = Cache::new(Config { folder: Some(folder.path().join("cache")), limit: 1 << 30 });
    let key = Key::of([bytes]);
    assert!(cache.put(&key, bytes));
    for file in fs::read_dir(folder.path().join("cache")).expect("the cache's folder").flatten() {
        fs::write(file.path(), bytes).expect("a temporary file");
    }
    assert_eq!(cache.get(&key), None);
    assert!(cache.put(&key, bytes));
    assert_eq!(cache.get(&key).as_deref(), Some(bytes));
}

/// As the value of a cache's entry, these bytes are refused or loaded.
pub fn artefact(bytes: &[u8]) -> bool {
    // SAFETY: the code is mapped, and never run.
    Artefact::from_bytes(bytes).is_some_and(|artefact| unsafe { artefact.load("kernel") }.is_ok())
}

fn explained<T>(result: Result<T, impl Display>) -> Option<T> {
    result.map_err(assert_printable).ok()
}

fn assert_printable(message: impl Display) {
    let text = message.to_string();
    assert!(!text.is_empty() && display::printable(&text) == text, "{text:?}");
}
