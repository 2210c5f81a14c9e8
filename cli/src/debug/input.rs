//! Gives every run the same standard input.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

const CHUNK: usize = 64 << 10;

pub enum Input {
    Closed,
    /// With the offset at which each run starts.
    File(File, u64),
    /// A pipe, a socket or a terminal.
    Stream(Arc<Recording>),
}

/// A stream is read only as far as some run takes it, since it may never end.
pub struct Recording {
    so_far: Mutex<Vec<u8>>,
    /// Nothing once it has ended. Whoever waits for more holds this lock alone, so the next run can start.
    source: Mutex<Option<File>>,
}

impl Input {
    /// Call this before opening any file, which would take the place of a closed stream.
    pub fn of_this_process() -> Self {
        let Ok(mut file) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
            return Self::Closed;
        };
        match file.stream_position() {
            Ok(offset) if file.metadata().is_ok_and(|metadata| metadata.is_file()) => {
                Self::File(file, offset)
            }
            _ => {
                Self::Stream(Arc::new(Recording { so_far: Mutex::default(), source: Mutex::new(Some(file)) }))
            }
        }
    }

    pub fn for_a_run(&mut self) -> io::Result<Stdio> {
        match self {
            Self::Closed => Ok(Stdio::inherit()),
            Self::File(file, offset) => file.seek(SeekFrom::Start(*offset)).map(|_| Stdio::inherit()),
            Self::Stream(recording) => {
                let ((theirs, ours), recording) = (io::pipe()?, recording.clone());
                thread::Builder::new().spawn(move || recording.play(ours))?;
                Ok(theirs.into())
            }
        }
    }
}

impl Recording {
    /// Ends with the stream, or when the run has closed the pipe.
    fn play(&self, mut pipe: impl Write) -> Option<()> {
        let mut played = 0;
        loop {
            let chunk = self.recorded(played).or_else(|| self.record(played))?;
            pipe.write_all(&chunk).ok()?;
            played += chunk.len();
        }
    }

    fn recorded(&self, from: usize) -> Option<Vec<u8>> {
        Some(self.so_far.lock().ok()?[from..].chunks(CHUNK).next()?.to_vec())
    }

    fn record(&self, from: usize) -> Option<Vec<u8>> {
        let mut source = self.source.lock().ok()?;
        // An earlier run's thread may have been waiting for the same bytes.
        self.recorded(from).or_else(|| {
            let mut chunk = vec![0; CHUNK];
            match source.as_mut()?.read(&mut chunk) {
                Ok(len @ 1..) => self.so_far.lock().ok()?.extend(&chunk[..len]),
                _ => *source = None,
            }
            self.recorded(from)
        })
    }
}
