//! The kinds of lock. Each is a thin type over [`lock::Lock`], with the same settings and verbs.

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
