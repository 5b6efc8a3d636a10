//! What `--version` prints.

/// The package's version, and the commit if git could name it during the build.
pub const VERSION: &str = git_version::git_version!(
    args = ["--always", "--abbrev=10", "--exclude=*", "--dirty=-modified"],
    prefix = concat!(env!("CARGO_PKG_VERSION"), " ("),
    suffix = ")",
    fallback = env!("CARGO_PKG_VERSION"),
);
