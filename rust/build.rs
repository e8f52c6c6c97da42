//! Stamps the build with a hash of the engine's sources, in Rust and in Python.
//!
//! A snapshot's cache is read only by a build with the same stamp, so nobody has to remember that
//! a change to the engine changes what is stored.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut files = Vec::new();
    for folder in
        ["rust/src", "rust/src/search", "python/fissure/_search", "python/fissure/_search/bugs"]
    {
        for entry in fs::read_dir(folder)? {
            files.push(entry?.path());
        }
    }
    files.retain(|file| file.is_file());
    files.sort();
    let mut hasher = DefaultHasher::new();
    for file in files {
        println!("cargo::rerun-if-changed={}", file.display());
        fs::read(file)?.hash(&mut hasher);
    }
    println!("cargo::rustc-env=ENGINE_STAMP={:016x}", hasher.finish());
    Ok(())
}
