//! One seed, from its scene to its history.

use std::cell::Cell;
use std::fmt::Write;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::time::Duration;

use crate::executor::{self, now};
use crate::history::{self, About, History, broken};
use crate::plays::{
    batch, callers, crowd, daily, duel, endings, jobs, lists, outliving, race, rolling, steady,
    storm,
};
use crate::scene::{Play, Scene};
use crate::world::World;

/// No play is this long unless a call never returns.
const LONGEST: Duration = Duration::from_secs(7200);
/// How many lines of each sort a failure's trace shows.
const STEPS_SHOWN: usize = 20;
const FAULTS_SHOWN: usize = 8;

/// The scene in words.
pub fn scene(seed: u64) -> String {
    fastrand::seed(seed);
    Scene::draw().to_string()
}

/// The scene in words, and what happened in it.
pub fn run(seed: u64, is_traced: bool) -> (String, History) {
    fastrand::seed(seed);
    history::begin(is_traced);
    let scene = Scene::draw();
    let words = scene.to_string();
    match catch_unwind(move || play(World::new(scene))) {
        Ok(true) => {}
        Ok(false) => broken("progress", u32::MAX, "a call never returned".into()),
        Err(_) => broken("no panic", u32::MAX, "something panicked".into()),
    }
    let history = history::begin(false);
    executor::reset();
    (words, history)
}

/// False if the play did not come to its end.
fn play(world: Rc<World>) -> bool {
    let has_ended = Rc::new(Cell::new(false));
    let (ending, idle) = (Rc::clone(&has_ended), Rc::clone(&world.idle));
    executor::spawn(None, async move {
        if !matches!(
            world.scene.play,
            Play::Storm | Play::Batch | Play::Jobs | Play::Race | Play::Lists
        ) {
            callers::first_use(&world).await;
        }
        match world.scene.play {
            Play::Storm => storm::play(world).await,
            Play::Steady => steady::play(world).await,
            Play::Race => race::play(world).await,
            Play::Duel(ambush) => duel::play(world, ambush).await,
            Play::Crowd(want) => crowd::play(world, want).await,
            Play::Lists => lists::play(world).await,
            Play::Outliving => outliving::play(world).await,
            Play::Endings => endings::play(world).await,
            Play::Batch => batch::play(world).await,
            Play::Jobs => jobs::play(world).await,
            Play::Rolling => rolling::play(world).await,
            Play::Daily => daily::play(world).await,
        }
        ending.set(true);
    });
    executor::run(|| has_ended.get() || history::is_broken() || now() > LONGEST + idle.get());
    has_ended.get()
}

/// All of a traced history, or only the last faults and the last steps on the names of the broken promise.
pub fn trace(history: &History, is_whole: bool) -> String {
    let names = history.broken.as_ref().map_or(0, |broken| broken.names);
    let (mut steps, mut faults) = (0..STEPS_SHOWN, 0..FAULTS_SHOWN);
    let shown = history.lines.iter().flatten().rev().filter(|line| match line.about {
        _ if is_whole => true,
        About::Names(theirs) => theirs & names != 0 && steps.next().is_some(),
        About::Fault => faults.next().is_some(),
        About::Traffic => false,
    });
    let mut text = String::new();
    for line in shown.collect::<Vec<_>>().into_iter().rev() {
        let width = if is_whole { line.text.len() } else { 160 };
        let _ = writeln!(text, "{:>12.6}  {:.width$}", line.at.as_secs_f64(), line.text);
    }
    text
}
