//! The names under which a file is locked.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use rustix::io::Errno;

use crate::cli::lock::LONGEST_NAME;
use crate::exit::Failure;
use crate::output::quoted;

/// Linux follows no more links than this in one path.
const MOST_LINKS: usize = 40;

/// Returns the file's name as the user spelled it, and then its resolved absolute path if that
/// differs.
///
/// Locking the path keeps out a call that spells the same file differently. Locking the spelling
/// keeps out a host on which the same spelling resolves to another path.
pub fn of_file(spelling: &OsStr) -> Result<Vec<OsString>, Failure> {
    let resolved = resolve(spelling.as_ref()).map_err(|error| {
        let file = quoted(spelling.as_encoded_bytes());
        Failure::usage(format!("cannot find the absolute path of {file}: {error}"))
    })?;
    let mut names = vec![of_path(spelling.into()), of_path(resolved)];
    names.dedup();
    Ok(names)
}

/// Returns the lock's name for one path. If the path is too long, a digest takes the place of its
/// end.
pub fn of_path(path: PathBuf) -> OsString {
    let mut name = path.into_os_string().into_vec();
    if name.len() > LONGEST_NAME {
        // This is FNV-1a. The standard library's hash may differ from one host's build to
        // another's.
        let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let digest = format!("#{:016x}", name.iter().fold(0xcbf2_9ce4_8422_2325, mix));
        name.truncate(LONGEST_NAME - digest.len());
        name.extend(digest.bytes());
    }
    OsString::from_vec(name)
}

/// Returns the absolute path with no link, `.` or `..` in it. The parts that do not exist are kept
/// as they are, so that a file has the same path before and after it is created.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = if path.is_absolute() { PathBuf::new() } else { env::current_dir()? };
    follow(&mut resolved, path, &mut 0)?;
    Ok(resolved)
}

/// Adds each part of `path` to `resolved`, and follows symbolic links. It counts those in `links`,
/// so that a loop of links ends.
fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> io::Result<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
            }
            _ => match fs::read_link(resolved.join(part)) {
                Ok(_) if *links == MOST_LINKS => return Err(Errno::LOOP.into()),
                Ok(target) => {
                    *links += 1;
                    follow(resolved, &target, links)?;
                }
                Err(_) => resolved.push(part),
            },
        }
    }
    Ok(())
}
