//! The exclusive lock that its holder's thread can take again.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use super::lock::Lock;
use crate::api::guard::LockGuard;
use crate::format::target::Target;
use crate::protocol::error::Error;

thread_local! {
    /// The reentrant locks that this thread holds.
    static HELD: RefCell<Vec<(Arc<Target>, Weak<LockGuard>)>> = const { RefCell::new(Vec::new()) };
}

/// A [`Mutex`](crate::Mutex) that the thread which holds it can take again, through the same client
/// or a clone of it. The lock is released when the last of those guards is dropped.
///
/// A nested call sends nothing, and keeps the outer call's settings and fencing token. It fails
/// with [`ErrorKind::Lost`](crate::ErrorKind::Lost) if the outer guard is lost.
#[derive(Clone, Debug)]
#[must_use = "a ReentrantMutex holds nothing until one of its lock methods is called"]
pub struct ReentrantMutex(pub(crate) Lock);

/// The guard from one call on a [`ReentrantMutex`]. It dereferences to a [`LockGuard`], and cannot
/// be sent to another thread.
///
/// ```compile_fail
/// fn send<T: Send>() {}
/// send::<quorumlock::ReentrantGuard>();
/// ```
#[derive(Debug)]
#[must_use = "dropping the last guard releases the lock"]
pub struct ReentrantGuard(Rc<LockGuard>);

impl ReentrantMutex {
    lock_setters!(0.settings);
    lock_methods!("the lock": lock, try_lock, try_lock_for, try_lock_until, with_lock, try_with_lock, try_with_lock_for, try_with_lock_until -> ReentrantGuard = ReentrantMutex::enter);

    fn enter(&self, timeout: Duration) -> Result<ReentrantGuard, Error> {
        let target = self.0.target()?;
        let outer = HELD.try_with(|held| {
            let held = held.borrow();
            let same_name =
                held.iter().filter(|(other, _)| other.names[0].bytes == target.names[0].bytes);
            same_name
                .filter_map(|(_, guard)| guard.upgrade())
                .find(|guard| Arc::ptr_eq(guard.handle(), &self.0.settings.handle))
        });
        if let Ok(Some(outer)) = outer {
            outer.check()?;
            return Ok(ReentrantGuard(outer));
        }
        let guard = Rc::new(self.0.take(timeout)?);
        // This fails only while the thread is ending. The list is gone by then, so no later call
        // could have found the guard in it anyway.
        let _ = HELD.try_with(|held| {
            let mut held = held.borrow_mut();
            held.retain(|(_, guard)| guard.strong_count() > 0);
            held.push((Arc::clone(target), Rc::downgrade(&guard)));
        });
        Ok(ReentrantGuard(guard))
    }
}

impl ReentrantGuard {
    /// Gives up this guard, and releases the lock if no other guard of it is left.
    ///
    /// # Errors
    /// The last guard fails as [`LockGuard::release`] does, and the others as [`LockGuard::check`]
    /// does.
    pub fn release(self) -> Result<(), Error> {
        match Rc::try_unwrap(self.0) {
            Ok(last) => last.release(),
            Err(shared) => shared.check(),
        }
    }

    fn finish(self) -> Result<(), Error> {
        match Rc::try_unwrap(self.0) {
            Ok(last) => last.finish(),
            Err(shared) => shared.check(),
        }
    }
}

impl AsRef<LockGuard> for ReentrantGuard {
    fn as_ref(&self) -> &LockGuard {
        self
    }
}

impl Deref for ReentrantGuard {
    type Target = LockGuard;

    fn deref(&self) -> &LockGuard {
        &self.0
    }
}
