//! Replacing a file in a way that a paused holder cannot spoil.
//!
//! Checking the lock and then renaming the file is not enough, because the process may pause
//! between the two. So each holder makes a *mark*, which is a folder named after its fencing token.
//! It writes the new file there first, and then renames that *staged* file to the target:
//!
//! ```text
//! report.csv                     the target
//! .report.csv.tokens/1700/       the mark of the holder with token 1700, which stays
//! .report.csv.tokens/1700/UUID   its staged file, until the rename
//! ```
//!
//! A holder first creates its staged file, then refuses if it sees a mark with a larger token, and
//! then removes the marks with smaller ones. Of two holders, at least one therefore sees the other.
//! Either the earlier one refuses, or the later one removes the earlier one's staged file, which
//! leaves the earlier one nothing to rename.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::guard::LockGuard;
use crate::random;

/// A target's name may have this many bytes, so that `.NAME.tokens` is still a valid file name.
const LONGEST_NAME: usize = 240;

/// Why a file was not [published](publish).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// A later holder has published there, or has begun to. The target is as that holder left it.
    #[error(
        "{target:?} was not replaced: a later holder, with token {later_token}, has published there, and ours is {token}"
    )]
    #[non_exhaustive]
    Superseded {
        /// The file that was to be replaced.
        target: PathBuf,
        /// The token that was refused.
        token: u64,
        /// The later holder's token.
        later_token: u64,
    },
    /// A file or a folder could not be read or written.
    #[error("cannot {action} {path:?}: {error}")]
    #[non_exhaustive]
    Io {
        /// What was being done, such as "read".
        action: &'static str,
        /// The file or folder that it was done to.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
}

impl PublishError {
    /// Returns whether a later holder has published there or has begun to, so that this one should
    /// stop.
    pub fn is_superseded(&self) -> bool {
        matches!(self, PublishError::Superseded { .. })
    }
}

/// An I/O failure keeps its kind. The `PublishError` becomes the `io::Error`'s inner error.
impl From<PublishError> for io::Error {
    fn from(error: PublishError) -> io::Error {
        let kind = match &error {
            PublishError::Superseded { .. } => ErrorKind::Other,
            PublishError::Io { error, .. } => error.kind(),
        };
        io::Error::new(kind, error)
    }
}

impl LockGuard {
    /// Replaces the file `target` with a copy of `source`, unless a later holder has published
    /// there.
    ///
    /// This calls [`publish`] with the guard's fencing token. It asks no server, and is safe even
    /// if the lock is lost.
    ///
    /// ```
    /// # let (client, folder) = (quorumlock::Client::in_memory(), tempfile::tempdir()?);
    /// # let (draft, report) = (folder.path().join("draft"), folder.path().join("report"));
    /// let guard = client.mutex("report").lock()?;
    /// std::fs::write(&draft, "42 orders")?;
    /// guard.publish(&draft, &report)?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// It fails as [`publish`] does.
    pub fn publish(
        &self,
        source: impl AsRef<Path>,
        target: impl AsRef<Path>,
    ) -> Result<(), PublishError> {
        publish(self.fencing_token(), source, target)
    }
}

/// Replaces the file `target` with a copy of `source`, unless a holder with a larger fencing
/// `token` has published there.
///
/// Readers see either the old file or the whole new one, which is on the disk when this returns.
/// The new file keeps the old one's permissions, or gets those of `source` if there was no old one.
/// `source` is left as it is, and may be on another file system. The last token is kept beside the
/// target, in the folder `.NAME.tokens`.
///
/// # Errors
/// The error is [`Superseded`](PublishError::Superseded) or [`Io`](PublishError::Io). The target is
/// then unchanged, unless only the last step failed, which flushes its folder to the disk.
pub fn publish(
    token: u64,
    source: impl AsRef<Path>,
    target: impl AsRef<Path>,
) -> Result<(), PublishError> {
    let (source, target) = (source.as_ref(), target.as_ref());
    // The arguments are checked before the mark is made. Otherwise a call that cannot succeed would
    // still stop earlier holders from publishing.
    let (mut contents, source_metadata) = open_source(source).map_err(cannot("read", source))?;
    let tokens = TokenFolder::beside(target).map_err(cannot("replace", target))?;
    let replaced = replaced_file(target).map_err(cannot("replace", target))?;

    let id = random::new_id().map_err(cannot("replace", target))?;
    let staged = tokens.mark(token).join(id.simple().to_string());
    let mut replace = || {
        tokens.add_mark(token)?;
        let mut file = create_staged(&staged, replaced.as_ref(), &source_metadata)
            .map_err(cannot("write in", &tokens.path))?;
        tokens.refuse_if_superseded(token)?;
        tokens.remove_marks(|mark| mark < token)?;
        io::copy(&mut contents, &mut file)
            .and_then(|_| file.sync_all())
            .map_err(cannot("copy", source))?;
        drop(file);
        // The mark reaches the disk first, so that no crash can leave the new file without it.
        flush(&tokens.path)?;
        flush(tokens.parent)?;
        fs::rename(&staged, target).map_err(cannot("replace", target))
    };
    let Err(error) = replace() else { return flush(tokens.parent) };

    let _ = fs::remove_file(&staged);
    // Any step may have failed only because a later holder has removed our folder.
    match tokens.refuse_if_superseded(token) {
        Err(refusal) if refusal.is_superseded() => {
            let _ = tokens.remove_marks(|mark| mark <= token);
            Err(refusal)
        }
        _ => Err(error),
    }
}

/// The folder `.NAME.tokens` beside a target. It has the mark of the latest holder that has begun
/// to publish, and perhaps those of earlier ones.
struct TokenFolder<'a> {
    target: &'a Path,
    /// The folder that the target is in.
    parent: &'a Path,
    path: PathBuf,
}

impl TokenFolder<'_> {
    fn beside(target: &Path) -> io::Result<TokenFolder<'_>> {
        let is_last = |name: &&OsStr| {
            target.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes())
        };
        let Some(name) = target.file_name().filter(is_last) else {
            return Err(invalid("the path must end in the name of a file"));
        };
        if name.len() > LONGEST_NAME {
            return Err(invalid(&format!("its name is longer than {LONGEST_NAME} bytes")));
        }
        let parent = target.parent().filter(|parent| !parent.as_os_str().is_empty());
        let parent = parent.unwrap_or(Path::new("."));
        let path = parent.join(OsString::from_iter([".".as_ref(), name, ".tokens".as_ref()]));
        Ok(TokenFolder { target, parent, path })
    }

    fn mark(&self, token: u64) -> PathBuf {
        self.path.join(token.to_string())
    }

    fn add_mark(&self, token: u64) -> Result<(), PublishError> {
        let parent = fs::metadata(self.parent).map_err(cannot("write in", self.parent))?;
        for folder in [&self.path, &self.mark(token)] {
            create_folder(folder, &parent).map_err(cannot("create", folder))?;
        }
        Ok(())
    }

    /// Lists the tokens that have a mark, from the smallest up.
    fn list(&self) -> Result<Vec<u64>, PublishError> {
        let mut tokens = Vec::new();
        for entry in fs::read_dir(&self.path).map_err(cannot("list", &self.path))? {
            let name = entry.map_err(cannot("list", &self.path))?.file_name();
            tokens.extend(name.to_str().and_then(|name| name.parse::<u64>().ok()));
        }
        tokens.sort_unstable();
        Ok(tokens)
    }

    fn refuse_if_superseded(&self, token: u64) -> Result<(), PublishError> {
        match self.list()?.pop() {
            Some(later_token) if later_token > token => {
                Err(PublishError::Superseded { target: self.target.into(), token, later_token })
            }
            _ => Ok(()),
        }
    }

    /// Removes marks with their staged files, from the smallest token up. Another holder that is
    /// listing the folder right now may miss a mark that is removed. With this order, its own
    /// staged file is gone by then, so it cannot publish.
    fn remove_marks(&self, is_outdated: impl Fn(u64) -> bool) -> Result<(), PublishError> {
        for mark in self.list()?.into_iter().filter(|mark| is_outdated(*mark)) {
            let folder = self.mark(mark);
            // The folder is not empty if its holder has just staged a file there. That is harmless,
            // because that holder will next see a mark with a larger token, and refuse.
            let harmless = [ErrorKind::NotFound, ErrorKind::DirectoryNotEmpty];
            match fs::remove_dir_all(&folder) {
                Err(error) if harmless.contains(&error.kind()) => {}
                removed => removed.map_err(cannot("remove", &folder))?,
            }
        }
        Ok(())
    }
}

fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> PublishError {
    move |error| PublishError::Io { action, path: path.into(), error }
}

fn invalid(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, reason)
}

fn open_source(source: &Path) -> io::Result<(File, Metadata)> {
    let file = File::open(source)?;
    match file.metadata()? {
        metadata if metadata.is_dir() => Err(invalid("it is a folder, and not a file")),
        metadata => Ok((file, metadata)),
    }
}

/// Returns the metadata of the file that is at `target` now. A symbolic link counts as no file,
/// because a rename replaces the link itself.
fn replaced_file(target: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(target) {
        Ok(metadata) if metadata.is_file() => Ok(Some(metadata)),
        Ok(metadata) if metadata.is_symlink() => Ok(None),
        Ok(_) => Err(invalid("it is a folder or a special file, and not a plain file")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Creates the staged file, with the permissions that the target is to have.
#[cfg(unix)]
fn create_staged(
    staged: &Path,
    replaced: Option<&Metadata>,
    source: &Metadata,
) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    // If the source is a pipe, its permissions are not copied, because they say nothing about who
    // may read the contents.
    let model = replaced.or(source.is_file().then_some(source));
    let mode = model.map_or(0o666, |model| model.mode() & 0o777);
    let file = File::options().write(true).create_new(true).mode(mode).open(staged)?;
    if let Some(replaced) = replaced {
        set_owner_and_mode(&file, replaced, mode);
    }
    Ok(file)
}

#[cfg(not(unix))]
fn create_staged(staged: &Path, _: Option<&Metadata>, _: &Metadata) -> io::Result<File> {
    File::create_new(staged)
}

/// Creates a folder unless it is there. Whoever may write in the `parent` may write in it too.
fn create_folder(folder: &Path, parent: &Metadata) -> io::Result<()> {
    match fs::create_dir(folder) {
        Ok(()) => share_like(folder, parent),
        // A symbolic link is refused, because it would have us remove folders somewhere else.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            if fs::symlink_metadata(folder)?.is_dir() { Ok(()) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}

/// Gives a new `folder` the owner and permissions of its `parent`, so that other users can publish
/// too.
#[cfg(unix)]
fn share_like(folder: &Path, parent: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    // In a sticky folder such as /tmp, users may not replace each other's files, so nothing is
    // shared.
    let is_sticky = parent.mode() & 0o1000 != 0;
    let opened = File::open(folder)?;
    // Another user may have replaced the folder with a link by now, so we check that what we have
    // opened is the folder itself.
    let (found, named) = (opened.metadata()?, fs::symlink_metadata(folder)?);
    if !is_sticky && named.is_dir() && (found.dev(), found.ino()) == (named.dev(), named.ino()) {
        set_owner_and_mode(&opened, parent, parent.mode() & 0o2777 | 0o700);
    }
    Ok(())
}

#[cfg(not(unix))]
fn share_like(_: &Path, _: &Metadata) -> io::Result<()> {
    Ok(())
}

/// Gives `file` the owner and group of `model` and this `mode`, as far as the system allows.
#[cfg(unix)]
fn set_owner_and_mode(file: &File, model: &Metadata, mode: u32) {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    if fchown(file, Some(model.uid()), Some(model.gid())).is_err() {
        let _ = fchown(file, None, Some(model.gid()));
    }
    let _ = file.set_permissions(fs::Permissions::from_mode(mode));
}

/// Writes a folder's entries to the disk. It does nothing on Windows and on some network file
/// systems, which have no way to do that.
fn flush(folder: &Path) -> Result<(), PublishError> {
    if cfg!(not(unix)) {
        return Ok(());
    }
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        flushed => flushed.map_err(cannot("flush", folder)),
    }
}
