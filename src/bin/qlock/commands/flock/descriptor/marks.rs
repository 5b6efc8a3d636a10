//! A mark is a byte-range lock far beyond the end of the file. Marks say which lock a descriptor
//! wants, and which its keeper holds.
//!
//! They are `F_OFD_SETLK` locks, which belong to one open of a file. So the system removes the
//! descriptor's mark when its last copy is closed, and `/proc` shows the mark on every copy and on
//! no other open of that file. Each lock has a random area of eight bytes:
//!
//! | from byte | whose mark | what it says |
//! |---|---|---|
//! | 0 | the descriptor's | The lock is wanted. |
//! | 4 | the keeper's, on an open of its own | The lock is held. |
//!
//! A mark of one byte stands for a shared lock, and one of two bytes for an exclusive lock.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{self, c_int, c_short, off_t};

use crate::exit::Failure;

/// flock(1)'s exit status for a descriptor that it cannot lock.
pub const BAD_DESCRIPTOR: u8 = 65;

/// The areas take up the last quarter of all offsets, where no real file has data.
const FIRST_AREA: off_t = off_t::MAX - off_t::MAX / 4;
const AREA_SIZE: off_t = 8;
/// The keeper's mark starts at this byte of an area.
const HELD_OFFSET: off_t = 4;
/// There are this many values of a [`RangeDigest`]. An area's position encodes one of them.
const RANGE_DIGESTS: off_t = 65_521;

/// Whether a lock is shared or exclusive. The value is the length of its mark in bytes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum LockMode {
    Shared = 1,
    Exclusive = 2,
}

impl LockMode {
    fn of_length(length: off_t) -> Option<LockMode> {
        [LockMode::Shared, LockMode::Exclusive].into_iter().find(|mode| *mode as off_t == length)
    }
}

/// The eight bytes that have one lock's marks, given by the offset of the first.
#[derive(Clone, Copy, PartialEq)]
pub struct MarkArea(off_t);

/// A number that stands for the range of `--start` and `--length`. It is 0 only for the whole file.
#[derive(Clone, Copy, PartialEq)]
pub struct RangeDigest(off_t);

impl RangeDigest {
    pub fn new(start: u64, length: u64) -> RangeDigest {
        let mixed =
            fastrand::Rng::with_seed(start ^ length.rotate_left(32)).i32(1..RANGE_DIGESTS as i32);
        RangeDigest(if (start, length) == (0, 0) { 0 } else { mixed.into() })
    }
}

impl MarkArea {
    /// Picks a random area whose position encodes the `range`, so that a later call on the
    /// descriptor can tell whether it was given the same range.
    pub fn random(range: RangeDigest) -> MarkArea {
        let choices = (off_t::MAX - FIRST_AREA) / AREA_SIZE / RANGE_DIGESTS;
        let choice = (uuid::Uuid::new_v4().as_u128() % choices as u128) as off_t;
        MarkArea(FIRST_AREA + (choice * RANGE_DIGESTS + range.0) * AREA_SIZE)
    }

    /// Tells whether a call with this `range` may change the lock. It must be about the whole file
    /// or about the range that was locked. The lock covers the whole file, so a call about another
    /// range would release it while the first range still needs it.
    pub fn may_be_changed_for(self, range: RangeDigest) -> bool {
        [0, (self.0 - FIRST_AREA) / AREA_SIZE % RANGE_DIGESTS].contains(&range.0)
    }
}

/// Reads a descriptor's marks from its file in `/proc/PID/fdinfo`.
pub fn marks_in(fdinfo: &Path) -> io::Result<Vec<(MarkArea, LockMode)>> {
    let read = |line: &str| {
        let words: Vec<_> = line.strip_prefix("lock:")?.split_whitespace().collect();
        let [_, "OFDLCK", .., first, last] = words[..] else { return None };
        let (first, last): (off_t, off_t) = (first.parse().ok()?, last.parse().ok()?);
        let is_area = first >= FIRST_AREA && first % AREA_SIZE == 0;
        Some((is_area.then_some(MarkArea(first))?, LockMode::of_length(last - first + 1)?))
    };
    Ok(String::from_utf8_lossy(&fs::read(fdinfo)?).lines().filter_map(read).collect())
}

/// The descriptor that the caller wants locked.
pub struct Descriptor(BorrowedFd<'static>);

impl Descriptor {
    /// Checks that the descriptor is open and can be locked. Call this before the process opens
    /// anything, or `number` might be a descriptor of its own.
    pub fn inherited(number: RawFd) -> Result<Descriptor, Failure> {
        let refuse = |why: &str| {
            Failure::new(BAD_DESCRIPTOR, format!("cannot lock descriptor {number}: {why}"))
        };
        let kind = match fs::metadata(format!("/proc/self/fd/{number}")) {
            Ok(file) => file.file_type(),
            Err(_) if !Path::new("/proc/self/fd").exists() => {
                return Err(refuse("that needs /proc, which is not mounted"));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(refuse(&format!(
                    "it is not open. Open it first, as with {number}>FILE"
                )));
            }
            Err(error) => return Err(refuse(&error.to_string())),
        };
        if kind.is_fifo() || kind.is_socket() {
            return Err(refuse(
                "it is a pipe or a socket, and not a file that other hosts can name",
            ));
        }
        #[expect(unsafe_code, reason = "no safe call takes a descriptor by its number")]
        // SAFETY: it is open, and only a process that has no more use for this value closes it.
        Ok(Descriptor(unsafe { BorrowedFd::borrow_raw(number) }))
    }

    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Returns a path that opens the same file, even if it has been renamed or removed.
    pub fn link(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.number()).into()
    }

    /// Returns the file's resolved absolute path, or the path that it had if it has been removed.
    pub fn path(&self) -> io::Result<PathBuf> {
        let (path, file) = (fs::read_link(self.link())?, fs::metadata(self.link())?);
        let is_there = fs::metadata(&path).is_ok_and(|found| found.ino() == file.ino());
        let bytes = path.as_os_str().as_encoded_bytes();
        Ok(match bytes.strip_suffix(b" (deleted)") {
            Some(former) if !is_there => OsString::from_vec(former.to_vec()).into(),
            _ => path,
        })
    }

    /// Returns the locks that the descriptor wants. There are several only if two processes that
    /// share it have asked for a shared lock at the same moment.
    pub fn marks(&self) -> io::Result<Vec<(MarkArea, LockMode)>> {
        marks_in(format!("/proc/self/fdinfo/{}", self.number()).as_ref())
    }

    /// Says which lock the descriptor wants from now on.
    pub fn mark(&self, area: MarkArea, mode: Option<LockMode>) -> io::Result<()> {
        set_mark(self.0, area.0, mode)
    }

    /// Returns the lock that the descriptor's keeper holds.
    pub fn held(&self, area: MarkArea) -> io::Result<Option<LockMode>> {
        get_mark(self.0, area.0 + HELD_OFFSET)
    }
}

/// The same file, opened again. One open of a file cannot see its own marks, so this is needed to
/// see the descriptor's. It also carries the keeper's mark.
pub struct ReopenedFile(File);

impl ReopenedFile {
    pub fn open(file: &Path) -> io::Result<ReopenedFile> {
        let open = |writes: bool| {
            let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
            File::options().read(!writes).write(writes).custom_flags(flags).open(file)
        };
        open(false).or_else(|_| open(true)).map(ReopenedFile)
    }

    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Returns the lock that the descriptor wants, which is none once it is closed everywhere or
    /// unlocked.
    pub fn wanted(&self, area: MarkArea) -> io::Result<Option<LockMode>> {
        get_mark(self.0.as_fd(), area.0)
    }

    /// Tells whether the descriptor may still count on its lock. An error counts as yes, which is
    /// the safe answer.
    pub fn is_wanted(&self, area: MarkArea) -> bool {
        !matches!(self.wanted(area), Ok(None))
    }

    /// Says what the keeper holds from now on.
    pub fn mark_held(&self, area: MarkArea, mode: Option<LockMode>) -> io::Result<()> {
        set_mark(self.0.as_fd(), area.0 + HELD_OFFSET, mode)
    }

    /// Tells whether some keeper still holds a lock that its descriptor no longer wants.
    pub fn has_lagging_keeper(&self) -> io::Result<bool> {
        // The system reports only one of the locks in a stretch of bytes, and not always the first.
        // So the search goes on at both sides of the one that it reports.
        let mut stretches = vec![(FIRST_AREA, off_t::MAX)];
        while let Some((from, to)) = stretches.pop() {
            if from >= to {
                continue;
            }
            let Some((start, _)) = find_lock(self.0.as_fd(), from, to - from)? else { continue };
            if start < from {
                continue;
            }
            let area = MarkArea(start - start % AREA_SIZE);
            if get_mark(self.0.as_fd(), area.0 + HELD_OFFSET)?.is_some() && !self.is_wanted(area) {
                return Ok(true);
            }
            stretches.extend([(from, area.0), (area.0.saturating_add(AREA_SIZE), to)]);
        }
        Ok(false)
    }
}

fn fcntl_request(kind: c_int, start: off_t, length: off_t) -> libc::flock {
    let (l_type, l_whence) = (kind as c_short, libc::SEEK_SET as c_short);
    libc::flock { l_type, l_whence, l_start: start, l_len: length, l_pid: 0 }
}

/// Makes, shortens or removes the mark at `start`.
fn set_mark(file: BorrowedFd<'_>, start: off_t, mode: Option<LockMode>) -> io::Result<()> {
    let change = |kind, start, length| {
        fcntl(file, FcntlArg::F_OFD_SETLK(&fcntl_request(kind, start, length))).map(drop)
    };
    let length = mode.map_or(0, |mode| mode as off_t);
    if length > 0 {
        // A file that is open only for writing takes only a write lock.
        match change(libc::F_RDLCK, start, length) {
            Err(Errno::EBADF) => change(libc::F_WRLCK, start, length)?,
            marked => marked?,
        }
    }
    Ok(change(libc::F_UNLCK, start + length, HELD_OFFSET - length)?)
}

/// Returns the mark that another open of the file has at `start`.
fn get_mark(file: BorrowedFd<'_>, start: off_t) -> io::Result<Option<LockMode>> {
    match find_lock(file, start, 1)? {
        None => Ok(None),
        Some((found, length)) if found == start => Ok(LockMode::of_length(length)),
        // Another program's read lock can lie over a mark, and the system has named that one.
        Some(_) => find_mark_in_proc(start),
    }
}

/// Looks for the mark at `start` in the system's list of all locks, which is slow to read.
fn find_mark_in_proc(start: off_t) -> io::Result<Option<LockMode>> {
    let read = |line: &str| {
        let mut words = line.split_whitespace().rev().map(|word| word.parse::<off_t>().ok());
        let (last, first) = (words.next()??, words.next()??);
        LockMode::of_length(last - first + 1).filter(|_| first == start)
    };
    // The list is not read at one instant, so a line can be missed while other locks come and go.
    for _ in 0..3 {
        if let Some(mode) = fs::read_to_string("/proc/locks")?.lines().find_map(read) {
            return Ok(Some(mode));
        }
    }
    Ok(None)
}

/// Returns the start and length of some lock that another open of the file has on these bytes.
fn find_lock(
    file: BorrowedFd<'_>,
    start: off_t,
    length: off_t,
) -> io::Result<Option<(off_t, off_t)>> {
    let mut lock = fcntl_request(libc::F_WRLCK, start, length);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock))?;
    Ok((c_int::from(lock.l_type) != libc::F_UNLCK).then_some((lock.l_start, lock.l_len)))
}
