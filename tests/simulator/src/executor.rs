//! Simulated time, and the tasks that run in it. All of it is on one thread, and the seed picks
//! which of the ready tasks runs next.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

pub const NEVER: Duration = Duration::MAX;
/// Tasks that wake each other this often while no time passes will never stop.
const MOST_POLLS_AT_ONCE: u32 = 1_000_000;

/// What the tasks of one process have in common.
#[derive(Default)]
pub struct Life {
    pub is_frozen: Cell<bool>,
    pub is_killed: Cell<bool>,
}

struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    waker: Waker,
    life: Option<Rc<Life>>,
}

#[derive(Default)]
struct Slot {
    task: Option<Task>,
    is_ready: bool,
    alarm: Duration,
}

#[derive(Default)]
struct Tasks {
    slots: Vec<Slot>,
    free: Vec<usize>,
    ready: Vec<usize>,
    alarms: BinaryHeap<Reverse<(Duration, usize)>>,
}

thread_local! {
    static TASKS: RefCell<Tasks> = RefCell::default();
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static ALARM: Cell<Duration> = const { Cell::new(NEVER) };
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

struct TaskId(usize);

impl Wake for TaskId {
    fn wake(self: Arc<TaskId>) {
        TASKS.with_borrow_mut(|tasks| tasks.wake(self.0));
    }
}

impl Tasks {
    fn wake(&mut self, id: usize) {
        if self.slots.get_mut(id).is_some_and(|slot| !std::mem::replace(&mut slot.is_ready, true)) {
            self.ready.push(id);
        }
    }

    /// The task to poll next. It moves the time on if none is ready.
    fn next(&mut self) -> Option<usize> {
        while self.ready.is_empty() {
            let Reverse((at, id)) = self.alarms.pop()?;
            if self.slots[id].alarm == at {
                self.slots[id].alarm = NEVER;
                NOW.set(at.max(now()));
                self.wake(id);
            }
        }
        let id = self.ready.swap_remove(fastrand::u32(..self.ready.len() as u32) as usize);
        self.slots[id].is_ready = false;
        Some(id)
    }
}

/// The true time since the run began.
pub fn now() -> Duration {
    NOW.get()
}

pub fn current_task() -> usize {
    CURRENT.get()
}

/// Has the task that is being polled polled again at `at`, at the latest.
pub fn wake_at(at: Duration) {
    ALARM.set(ALARM.get().min(at));
}

/// Has every task look again, after a change that any of them may be waiting for.
pub fn wake_all() {
    TASKS.with_borrow_mut(|tasks| (0..tasks.slots.len()).for_each(|id| tasks.wake(id)));
}

/// A task with a `life` stops while that is frozen, and is dropped when it is killed.
pub fn spawn(life: Option<&Rc<Life>>, future: impl Future<Output = ()> + 'static) {
    TASKS.with_borrow_mut(|tasks| {
        let id = tasks.free.pop().unwrap_or(tasks.slots.len());
        tasks.slots.resize_with(tasks.slots.len().max(id + 1), Slot::default);
        let waker = Waker::from(Arc::new(TaskId(id)));
        tasks.slots[id].task = Some(Task { future: Box::pin(future), waker, life: life.cloned() });
        tasks.slots[id].alarm = NEVER;
        tasks.wake(id);
    });
}

/// Waits until `poll` gives something, or it is `deadline`.
pub async fn until<T>(deadline: Duration, mut poll: impl FnMut(&Waker) -> Option<T>) -> Option<T> {
    poll_fn(|context| match poll(context.waker()) {
        None if now() < deadline => {
            wake_at(deadline);
            Poll::Pending
        }
        outcome => Poll::Ready(outcome),
    })
    .await
}

pub async fn sleep(span: Duration) {
    until(now() + span, |_| None::<()>).await;
}

/// Runs tasks until `is_over`, or until it is plain that they will never get there.
pub fn run(is_over: impl Fn() -> bool) {
    let (mut since, mut polls) = (now(), 0);
    while !is_over() && polls < MOST_POLLS_AT_ONCE {
        let next =
            TASKS.with_borrow_mut(|tasks| tasks.next().map(|id| (id, tasks.slots[id].task.take())));
        let Some((id, task)) = next else { break };
        (since, polls) = (now(), if now() == since { polls + 1 } else { 0 });
        task.into_iter().for_each(|task| poll(id, task));
    }
}

fn poll(id: usize, mut task: Task) {
    ALARM.set(NEVER);
    CURRENT.set(id);
    let is_over = match &task.life {
        Some(life) if life.is_killed.get() => true,
        Some(life) if life.is_frozen.get() => false,
        _ => task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_ready(),
    };
    if is_over {
        drop(task);
        return TASKS.with_borrow_mut(|tasks| tasks.free.push(id));
    }
    TASKS.with_borrow_mut(|tasks| {
        let (slot, alarm) = (&mut tasks.slots[id], ALARM.get());
        slot.task = Some(task);
        if std::mem::replace(&mut slot.alarm, alarm) != alarm && alarm != NEVER {
            tasks.alarms.push(Reverse((alarm, id)));
        }
    });
}

/// Drops every task, and starts the time again.
pub fn reset() {
    // Dropping a task may wake or start others.
    while !TASKS.take().slots.is_empty() {}
    NOW.set(Duration::ZERO);
}

/// Counts tasks that have yet to end, for one other task to wait for.
#[derive(Clone, Default)]
pub struct Group(Rc<RefCell<(usize, Option<Waker>)>>);

struct Member(Group);

impl Drop for Member {
    fn drop(&mut self) {
        let mut group = self.0.0.borrow_mut();
        group.0 -= 1;
        group.1.take().into_iter().for_each(Waker::wake);
    }
}

impl Group {
    pub fn spawn(&self, life: Option<&Rc<Life>>, future: impl Future<Output = ()> + 'static) {
        self.0.borrow_mut().0 += 1;
        let member = Member(self.clone());
        spawn(life, async move {
            future.await;
            drop(member);
        });
    }

    /// Waits until each task has ended or been killed.
    pub async fn join(&self) {
        until(NEVER, |waker| {
            let mut group = self.0.borrow_mut();
            group.1 = Some(waker.clone());
            (group.0 == 0).then_some(())
        })
        .await;
    }
}
