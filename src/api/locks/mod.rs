//! The kinds of lock. Each is a thin type over [`lock::Lock`], and gets the same setters and lock
//! methods from the macros in `methods.rs`.

#[macro_use]
mod methods;
pub(crate) mod each;
pub(crate) mod lock;
pub(crate) mod lockable;
pub(crate) mod mutex;
pub(crate) mod reentrant;
pub(crate) mod rwlock;
pub(crate) mod semaphore;
pub(crate) mod waiting;
