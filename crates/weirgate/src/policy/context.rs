//! What the parts of a policy share while it loads.

use std::path::{Path, PathBuf};

use weirgate_core::{Fallback, Micros};

use super::{attribute::Names, refusal::CustomRefusal};
use crate::key::KeyHasher;
use crate::watch::Stamp;

pub(super) struct Context<'a> {
    pub names: Names,
    pub namespace: &'a str,
    /// The folder that relative paths start from.
    pub folder: &'a Path,
    pub files: Vec<Stamp>,
    /// Hashes the keys of `overrides:`.
    pub hasher: KeyHasher,
    pub ipv6_prefix: u8,
    pub slot_timeout: Micros,
    pub fallback: Fallback,
    pub refusal: CustomRefusal,
    pub sync: u32,
}

impl Context<'_> {
    /// Finds a file that is about to be read, and notes it so that a change to it reloads the policy.
    pub(super) fn watch(&mut self, file: &str) -> PathBuf {
        let path = self.folder.join(file);
        self.files.push(Stamp::of(&path));
        path
    }
}
