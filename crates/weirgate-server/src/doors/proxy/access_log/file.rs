//! The file, pipe or standard output that the lines go to.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tracing::warn;

use super::queue::Queue;

/// A pipe never mixes a write of this size with another's, such as a message on standard error.
const ATOMIC_BYTES: usize = 4096;

pub struct LogFile {
    path: PathBuf,
    /// `None` for a named pipe that has not been opened.
    output: Option<Box<dyn Write + Send>>,
    /// Whether a failed write has left part of a line.
    is_mid_line: bool,
}

impl LogFile {
    pub fn new(path: &Path) -> io::Result<Self> {
        // Opening a named pipe waits for a reader, so that is left to the writing thread.
        let output = if is_pipe(path) { None } else { Some(open(path)?) };
        Ok(Self { path: path.into(), output, is_mid_line: false })
    }

    pub fn write_from(&mut self, queue: &Queue) -> ! {
        let mut batch = Vec::new();
        loop {
            if queue.take(&mut batch) {
                self.reopen();
            }
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                let mut unwritten;
                (unwritten, rest) = rest.split_at(chunk_length(rest));
                let lines = count_lines(unwritten);
                let outcome = self.write(&mut unwritten);
                let lost = count_lines(unwritten);
                queue.finish(lines - lost, Ok(()));
                if outcome.is_err() {
                    queue.finish(lost, outcome);
                }
            }
        }
    }

    fn reopen(&mut self) {
        match open(&self.path) {
            Ok(output) => self.output = Some(output),
            Err(error) => warn!("keeping the old access log: cannot open {}: {error}", self.path.display()),
        }
    }

    /// Leaves in `text` what was not written.
    fn write(&mut self, text: &mut &[u8]) -> io::Result<()> {
        let output = match &mut self.output {
            Some(output) => output,
            unopened => unopened.insert(open(&self.path)?),
        };
        if self.is_mid_line {
            output.write_all(b"\n")?;
            self.is_mid_line = false;
        }
        while !text.is_empty() {
            match output.write(text) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => (self.is_mid_line, *text) = (text[length - 1] != b'\n', &text[length..]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        output.flush()
    }
}

/// The length of the whole lines that fit in one atomic write, or else of the first line.
fn chunk_length(text: &[u8]) -> usize {
    let is_end = |byte: &u8| *byte == b'\n';
    let fitting = text[..text.len().min(ATOMIC_BYTES)].iter().rposition(is_end);
    fitting.or_else(|| text.iter().position(is_end)).map_or(text.len(), |end| end + 1)
}

fn count_lines(text: &[u8]) -> u64 {
    text.iter().filter(|byte| **byte == b'\n').count() as u64
}

#[cfg(unix)]
fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| std::os::unix::fs::FileTypeExt::is_fifo(&found.file_type()))
}

#[cfg(not(unix))]
fn is_pipe(_: &Path) -> bool {
    false
}

fn open(path: &Path) -> io::Result<Box<dyn Write + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdout()));
    }
    let mut options = File::options();
    // Addresses and user names are not for every account on the host.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o640);
    Ok(Box::new(options.append(true).create(true).open(path)?))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, Sender, channel};

    use super::*;

    /// Takes as many bytes in each write as it is told to, and is otherwise full.
    struct Disk(Receiver<usize>, Sender<u8>);

    impl Write for Disk {
        fn write(&mut self, text: &[u8]) -> io::Result<usize> {
            let room = self.0.try_recv().map_err(|_| io::ErrorKind::StorageFull)?;
            Ok(text.iter().take(room).inspect(|byte| self.1.send(**byte).unwrap()).count())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_line_cut_by_a_full_disk_does_not_spoil_the_next() {
        let ((allow, room), (disk, stored)) = (channel(), channel());
        let mut file = LogFile { path: PathBuf::new(), output: Some(Box::new(Disk(room, disk))), is_mid_line: false };
        let mut text = b"one\ntwo\n".as_slice();
        allow.send(6).unwrap();
        assert!(file.write(&mut text).is_err());
        assert_eq!(count_lines(text), 1);
        (0..2).for_each(|_| allow.send(9).unwrap());
        file.write(&mut b"three\n".as_slice()).unwrap();
        assert_eq!(stored.try_iter().collect::<Vec<_>>(), b"one\ntw\nthree\n");
    }
}
