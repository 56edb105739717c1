//! What the table needs from the operating system: a shared mapping, and locks that end with their process.

#![expect(unsafe_code, reason = "the standard library neither maps a file nor locks a part of one")]

use std::{
    fs::File,
    io::{self, Read, Seek},
    ops::Range,
    path::Path,
    sync::atomic::AtomicU64,
};

use memmap2::{MmapOptions, MmapRaw};

pub(super) use self::platform::{FileId, is_locked, try_lock, unlock, write_at};

/// The unit of the file: a row, or a piece of the header.
pub(super) type Block = [AtomicU64; 16];

/// The file is mapped a segment at a time, so that it can grow without moving what other threads are reading.
pub(super) const SEGMENT_BLOCKS: usize = 1 << 15;
const SEGMENT_BYTES: usize = SEGMENT_BLOCKS * size_of::<Block>();

/// A mapped part of the file. On Unix it may reach past the file's end; on Windows the file must cover it.
pub(super) struct Segment(MmapRaw);

impl Segment {
    pub fn map(file: &File, index: usize) -> io::Result<Self> {
        MmapOptions::new().offset(index as u64 * SEGMENT_BYTES as u64).len(SEGMENT_BYTES).map_raw(file).map(Self)
    }

    /// Touching a block past the end of the file ends the process, so the caller keeps within the file's length.
    pub fn blocks(&self) -> &[Block; SEGMENT_BLOCKS] {
        // SAFETY: the mapping is this long, starts on a page and lives as long as `self`. Every bit pattern is a valid
        // atomic, and atomics may be changed by others while they are borrowed.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// Hands changed pages to the file system, which macOS and Windows need before the file is synced.
    pub fn start_flush(&self) -> io::Result<()> {
        self.0.flush_async()
    }
}

/// Opens the table, and creates it for this user alone if there is none.
pub(super) fn open(path: &Path) -> io::Result<File> {
    platform::restrict(File::options().read(true).write(true).create(true).truncate(false)).open(path)
}

/// Fills as much of `bytes` as the file has. The caller keeps other processes, which may share the cursor, from reading.
pub(super) fn read_start(mut file: &File, mut bytes: &mut [u8]) -> io::Result<()> {
    file.rewind()?;
    io::copy(&mut file.take(bytes.len() as u64), &mut bytes).map(drop)
}

/// POSIX record locks belong to a process rather than to an open file. So a forked child does not keep its parent's
/// locks alive, and can take its own through the descriptor that it inherited, even after it has given up root.
///
/// A process loses them when it closes any descriptor of the file, so it must not open the file twice.
#[cfg(unix)]
mod platform {
    use std::{
        fs::OpenOptions,
        os::{
            fd::AsRawFd,
            unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
        },
    };

    use libc::{c_int, c_short};

    use super::{File, Path, Range, io};

    /// On Linux this also sees the locks of a second copy of the library in the same process.
    #[cfg(target_os = "linux")]
    const GET_LOCK: c_int = libc::F_OFD_GETLK;
    #[cfg(not(target_os = "linux"))]
    const GET_LOCK: c_int = libc::F_GETLK;
    const LOCKED: c_short = libc::F_WRLCK as _;
    const UNLOCKED: c_short = libc::F_UNLCK as _;

    /// Tells one file from another that has taken its path.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct FileId(u64, u64);

    impl FileId {
        pub fn of(file: &File) -> io::Result<Self> {
            file.metadata().map(|metadata| Self(metadata.dev(), metadata.ino()))
        }

        pub fn at(path: &Path) -> io::Result<Self> {
            path.metadata().map(|metadata| Self(metadata.dev(), metadata.ino()))
        }
    }

    pub fn restrict(options: &mut OpenOptions) -> &mut OpenOptions {
        options.mode(0o600)
    }

    pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    fn fcntl(file: &File, command: c_int, kind: c_short, bytes: Range<u64>) -> io::Result<c_short> {
        // SAFETY: `flock` holds only integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_whence) = (kind, libc::SEEK_SET as _);
        (lock.l_start, lock.l_len) = (bytes.start as _, (bytes.end - bytes.start) as _);
        // SAFETY: the descriptor is open, and these commands take a pointer to one `flock`.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type),
        }
    }

    pub fn try_lock(file: &File, byte: u64) -> io::Result<bool> {
        match fcntl(file, libc::F_SETLK, LOCKED, byte..byte + 1) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub fn unlock(file: &File, byte: u64) -> io::Result<()> {
        fcntl(file, libc::F_SETLK, UNLOCKED, byte..byte + 1).map(drop)
    }

    pub fn is_locked(file: &File, bytes: Range<u64>) -> io::Result<bool> {
        fcntl(file, GET_LOCK, LOCKED, bytes).map(|kind| kind != UNLOCKED)
    }
}

#[cfg(windows)]
mod platform {
    use std::{
        fs::OpenOptions,
        os::windows::{
            fs::{FileExt, OpenOptionsExt},
            io::AsRawHandle,
        },
    };

    use windows_sys::Win32::{
        Foundation::ERROR_LOCK_VIOLATION,
        Storage::FileSystem::{
            BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY,
            LockFileEx, UnlockFile,
        },
        System::IO::{OVERLAPPED, OVERLAPPED_0, OVERLAPPED_0_0},
    };

    use super::{File, Path, Range, io};

    /// Tells one file from another that has taken its path.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct FileId([u32; 3]);

    impl FileId {
        pub fn of(file: &File) -> io::Result<Self> {
            let mut found = BY_HANDLE_FILE_INFORMATION::default();
            // SAFETY: the handle is open, and the call fills in one such structure.
            match unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut found) } {
                0 => Err(io::Error::last_os_error()),
                _ => Ok(Self([found.dwVolumeSerialNumber, found.nFileIndexHigh, found.nFileIndexLow])),
            }
        }

        /// Locks belong to a handle here, so closing a second one releases none.
        pub fn at(path: &Path) -> io::Result<Self> {
            Self::of(&File::options().access_mode(0).open(path)?)
        }
    }

    /// A new file takes its folder's permissions.
    pub fn restrict(options: &mut OpenOptions) -> &mut OpenOptions {
        options
    }

    pub fn write_at(file: &File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            let written @ 1.. = file.seek_write(bytes, offset)? else { return Err(io::ErrorKind::WriteZero.into()) };
            (bytes, offset) = (&bytes[written..], offset + written as u64);
        }
        Ok(())
    }

    fn halves(number: u64) -> (u32, u32) {
        (number as u32, (number >> 32) as u32)
    }

    fn lock_range(file: &File, mode: u32, bytes: Range<u64>) -> io::Result<bool> {
        let (start, length) = (halves(bytes.start), halves(bytes.end - bytes.start));
        let offset = OVERLAPPED_0 { Anonymous: OVERLAPPED_0_0 { Offset: start.0, OffsetHigh: start.1 } };
        let (mut place, flags) = (OVERLAPPED { Anonymous: offset, ..Default::default() }, LOCKFILE_FAIL_IMMEDIATELY);
        // SAFETY: the handle is open and synchronous, so `place` is not used after the call.
        if unsafe { LockFileEx(file.as_raw_handle(), mode | flags, 0, length.0, length.1, &raw mut place) } != 0 {
            return Ok(true);
        }
        let error = io::Error::last_os_error();
        if error.raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32) { Ok(false) } else { Err(error) }
    }

    fn unlock_range(file: &File, bytes: Range<u64>) -> io::Result<()> {
        let (start, length) = (halves(bytes.start), halves(bytes.end - bytes.start));
        // SAFETY: the handle is open.
        match unsafe { UnlockFile(file.as_raw_handle(), start.0, start.1, length.0, length.1) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    pub fn try_lock(file: &File, byte: u64) -> io::Result<bool> {
        lock_range(file, LOCKFILE_EXCLUSIVE_LOCK, byte..byte + 1)
    }

    pub fn unlock(file: &File, byte: u64) -> io::Result<()> {
        unlock_range(file, byte..byte + 1)
    }

    /// Windows cannot ask, so this takes a shared lock, which does not disturb others who ask.
    pub fn is_locked(file: &File, bytes: Range<u64>) -> io::Result<bool> {
        if lock_range(file, 0, bytes.clone())? { unlock_range(file, bytes).map(|()| false) } else { Ok(true) }
    }
}
