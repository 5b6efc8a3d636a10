//! In the library and in the command, imports point one way and make no circle. The protocol has no
//! thread, socket, clock or randomness.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each folder of `src`, and the others that it may import. The files beside them are open to all.
const LAYERS: [(&str, &[&str]); 7] = [
    ("format", &[]),
    ("protocol", &["format"]),
    ("transport", &["format"]),
    ("runtime", &["format", "protocol", "transport"]),
    ("api", &["format", "protocol", "transport", "runtime"]),
    ("memory", &["format", "protocol", "transport", "runtime", "api"]),
    ("testing", &["format"]),
];

/// The parts of the command. Each may import only those before it.
const COMMAND_LAYERS: [&str; 7] = ["exit", "system", "output", "cli", "client", "job", "commands"];

/// What would make two runs of one seed differ, or call the user's code.
const IMPURE: [&str; 14] = [
    "crate::clock",
    "Instant",
    "SystemTime::now",
    ".elapsed()",
    "thread::",
    "Condvar",
    "std::net",
    "std::env",
    "crossbeam",
    "r2d2",
    "fastrand",
    "new_v4",
    "HashMap",
    "log::log",
];

/// A module's path from the root of its crate.
type Module = Vec<String>;

/// Adds the code of each module in `folder`, without comments and tests.
fn modules(folder: &Path, path: &[String], found: &mut BTreeMap<Module, String>) {
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let inner = [path, std::slice::from_ref(&name)].concat();
        if ["bin", "lib", "main", "tests", "conformance"].contains(&name.as_str()) {
            continue;
        } else if file.is_dir() {
            modules(&file, &inner, found);
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&file).unwrap();
            let lines = text.split("\nmod tests {").next().unwrap().lines();
            let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            found.insert(if name == "mod" { path.to_vec() } else { inner }, code.join("\n"));
        }
    }
}

fn crate_in(folder: &str) -> BTreeMap<Module, String> {
    let mut found = BTreeMap::new();
    modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[], &mut found);
    assert!(found.len() > 50);
    found
}

fn library() -> BTreeMap<Module, String> {
    crate_in("src")
}

fn command() -> BTreeMap<Module, String> {
    crate_in("src/bin/qlock")
}

/// The modules that each module names in a path.
fn imports(modules: &BTreeMap<Module, String>) -> BTreeMap<Module, BTreeSet<Module>> {
    let of = |module: &Module, code: &str| {
        let mut named = BTreeSet::new();
        for (start, base) in
            [("crate::", &[][..]), ("super::", &module[..module.len() - 1]), ("self::", module)]
        {
            for rest in code.split(start).skip(1) {
                let end =
                    rest.find(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
                let (path, rest) = rest.split_at(end.unwrap_or(rest.len()));
                let group =
                    rest.strip_prefix('{').map_or("", |group| group.split('}').next().unwrap());
                for last in group.split(',') {
                    let written = format!("{path}{}", last.trim());
                    let whole: Vec<_> =
                        base.iter().cloned().chain(written.split("::").map(String::from)).collect();
                    let mut starts = (1..=whole.len()).rev().map(|length| whole[..length].to_vec());
                    let import = starts.find(|start| modules.contains_key(start));
                    named.insert(import.unwrap_or_else(|| {
                        panic!("{module:?} imports {written} through the crate's root")
                    }));
                }
            }
        }
        named.remove(module);
        named
    };
    modules.iter().map(|(module, code)| (module.clone(), of(module, code))).collect()
}

#[test]
fn each_layer_imports_only_those_below_it() {
    let below =
        |layer: &str| LAYERS.iter().find(|(name, _)| *name == layer).map(|(_, below)| *below);
    for (module, imports) in imports(&library()) {
        for import in
            imports.iter().filter(|import| import[0] != module[0] && below(&import[0]).is_some())
        {
            let allowed = below(&module[0]).unwrap_or_default();
            assert!(allowed.contains(&import[0].as_str()), "{module:?} imports {import:?}");
        }
    }
}

#[test]
fn each_layer_of_the_command_imports_only_those_below_it() {
    let height = |module: &Module| {
        let layer = COMMAND_LAYERS.iter().position(|layer| *layer == module[0]);
        layer.unwrap_or_else(|| panic!("{module:?} is in no layer"))
    };
    for (module, imports) in imports(&command()) {
        for import in imports {
            assert!(height(&import) <= height(&module), "{module:?} imports {import:?}");
        }
    }
}

#[test]
fn no_files_of_the_library_import_each_other_in_a_circle() {
    assert_no_circle(imports(&library()));
}

#[test]
fn no_files_of_the_command_import_each_other_in_a_circle() {
    assert_no_circle(imports(&command()));
}

/// Takes away the modules that import nothing or that nothing imports, until only circles are left.
fn assert_no_circle(mut left: BTreeMap<Module, BTreeSet<Module>>) {
    while let Some(leaf) =
        left.iter().find(|(_, imports)| imports.is_empty()).map(|(leaf, _)| leaf.clone())
    {
        left.remove(&leaf);
        left.values_mut().for_each(|imports| imports.retain(|import| *import != leaf));
    }
    while let Some(root) =
        left.keys().find(|module| !left.values().any(|imports| imports.contains(*module))).cloned()
    {
        left.remove(&root);
    }
    assert!(left.is_empty(), "there is a circle among {left:?}");
}

#[test]
fn the_protocol_and_the_formats_take_nothing_from_the_system() {
    for (module, code) in
        library().iter().filter(|(module, _)| ["protocol", "format"].contains(&&*module[0]))
    {
        let macros = ["error!", "warn!", "info!", "debug!"];
        assert_eq!(
            IMPURE.iter().chain(&macros).find(|word| code.contains(*word)),
            None,
            "in {module:?}"
        );
    }
}
