//! Keeps each fleet's last known size on disk, for a node that starts while its store is down.

use std::{fs, io, path::PathBuf};

use crate::key::random;

pub(super) struct FleetSizes {
    folder: PathBuf,
    /// The store and the prefix of its keys.
    place: String,
}

impl FleetSizes {
    pub fn new(folder: PathBuf, place: String) -> Self {
        Self { folder: folder.join("fleets"), place }
    }

    fn file(&self, namespace: u64) -> PathBuf {
        self.folder.join(&blake3::hash(format!("{namespace} {}", self.place).as_bytes()).to_hex()[..16])
    }

    pub fn load(&self, namespace: u64) -> u64 {
        let size = fs::read_to_string(self.file(namespace)).ok().and_then(|text| text.trim().parse::<u16>().ok());
        size.map_or(1, u64::from).max(1)
    }

    /// A node with no folder to write to, as in a read-only container, works without it.
    pub fn save(&self, namespace: u64, size: u64) {
        if size != self.load(namespace)
            && let Err(error) = self.write(namespace, size)
        {
            tracing::debug!("cannot keep the number of nodes in {}: {error}", self.folder.display());
        }
    }

    /// The file is renamed into place, because other processes may be reading it.
    fn write(&self, namespace: u64, size: u64) -> io::Result<()> {
        let draft = self.folder.join(format!("{:x}.tmp", random()));
        fs::create_dir_all(&self.folder)?;
        fs::write(&draft, format!("{size}\n"))
            .and_then(|()| fs::rename(&draft, self.file(namespace)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}
