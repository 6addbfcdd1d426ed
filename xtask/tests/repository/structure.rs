//! The rules that keep the source readable from the top down: core's layers, and no two files importing each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::Visit;
use syn::{Item, UseTree};

/// Each may use only those before it.
const LAYERS: [&[&str]; 10] = [
    &["object"],
    &["api"],
    &["cache"],
    &["events"],
    &["election"],
    &["controller", "runtime"],
    &["controller", "sync"],
    &["controller", "plan"],
    &["controller"],
    &["pods"],
];

/// Such as `["cache", "store"]`. The root of a crate is empty.
type ModulePath = Vec<String>;

/// One file, without its tests.
#[derive(Default)]
struct Module {
    text: String,
    /// The paths that it mentions within its crate, from the root.
    mentions: BTreeSet<ModulePath>,
    /// What each name that it imports stands for.
    imports: BTreeMap<String, ModulePath>,
}

struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    fn read(folder: &Path) -> Self {
        let source = folder.join("src");
        let mut modules = BTreeMap::new();
        for file in rust_files(&source) {
            let relative = file.strip_prefix(&source).unwrap().with_extension("");
            let mut path: ModulePath = relative.iter().map(|part| part.to_str().unwrap().to_owned()).collect();
            path.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
            if path.last().is_none_or(|last| last != "tests") {
                let module = Module::parse(&path, &std::fs::read_to_string(&file).unwrap());
                modules.insert(path, module);
            }
        }
        Self(modules)
    }

    /// The module that defines what `path` names, however often it has been exported again on the way.
    fn definer(&self, path: &[String]) -> ModulePath {
        let length = (0..=path.len())
            .rev()
            .find(|length| self.0.contains_key(&path[..*length]))
            .unwrap();
        let (module, rest) = path.split_at(length);
        match rest.first().and_then(|name| self.0[module].imports.get(name)) {
            Some(origin) if origin != path => self.definer(origin),
            _ => module.to_vec(),
        }
    }

    fn used_by(&self, module: &ModulePath) -> BTreeSet<ModulePath> {
        self.0[module].mentions.iter().map(|path| self.definer(path)).collect()
    }
}

impl Module {
    fn parse(path: &ModulePath, text: &str) -> Self {
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let file = syn::parse_file(text).unwrap();
        let child = |item: &Item| {
            if let Item::Mod(child) = item {
                Some(child.ident.to_string())
            } else {
                None
            }
        };
        let children = file.items.iter().filter_map(child).collect();
        let mut reader = Reader {
            own: path,
            children,
            module: Self {
                text: text.into(),
                ..Self::default()
            },
        };
        reader.visit_file(&file);
        reader.module
    }
}

struct Reader<'a> {
    own: &'a ModulePath,
    children: Vec<String>,
    module: Module,
}

impl Reader<'_> {
    /// `None` for a path into another crate.
    fn rooted(&self, path: &[String]) -> Option<ModulePath> {
        let (first, rest) = path.split_first()?;
        Some(match first.as_str() {
            "crate" => rest.to_vec(),
            "self" => [self.own, rest].concat(),
            "super" => [&self.own[..self.own.len() - 1], rest].concat(),
            _ if self.children.contains(first) => [self.own, path].concat(),
            _ => return None,
        })
    }

    fn read_use(&mut self, mut path: ModulePath, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                self.read_use(path, &step.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.read_use(path.clone(), tree);
                }
            }
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                if let Some(rooted) = self.rooted(&path) {
                    self.module.imports.insert(ident.to_string(), rooted.clone());
                    self.module.mentions.insert(rooted);
                }
            }
            UseTree::Glob(_) => self.module.mentions.extend(self.rooted(&path)),
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.read_use(Vec::new(), &item.tree);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<_> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        if segments.len() > 1 {
            self.module.mentions.extend(self.rooted(&segments));
        }
        syn::visit::visit_path(self, path);
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return entries(path).flat_map(|entry| rust_files(&entry)).collect();
    }
    if path.extension().is_some_and(|extension| extension == "rs") {
        vec![path.to_owned()]
    } else {
        Vec::new()
    }
}

#[test]
fn each_layer_of_core_uses_only_those_above_it() {
    let core = Crate::read(&root().join("crates/core"));
    let layer = |module: &ModulePath| {
        LAYERS
            .iter()
            .position(|layer| module.get(..layer.len()).is_some_and(|start| start == *layer))
    };
    for module in core
        .0
        .keys()
        .filter(|module| !module.is_empty() && module[0] != "fixture")
    {
        let own = layer(module).unwrap_or_else(|| panic!("{module:?} is in no layer"));
        for used in core.used_by(module) {
            assert!(
                layer(&used).is_some_and(|other| other <= own),
                "{module:?} uses {used:?}"
            );
        }
    }
}

#[test]
fn core_names_no_controllers_kind_finalizer_or_annotation() {
    let kinds = [
        "Job",
        "JOB",
        "StatefulSet",
        "STATEFUL_SET",
        "ReplicaSet",
        "REPLICA_SET",
        "Deployment",
        "DEPLOYMENT",
        "CronJob",
        "CRON_JOB",
        "DaemonSet",
        "DAEMON_SET",
    ];
    let core = Crate::read(&root().join("crates/core"));
    for (path, module) in &core.0 {
        // The released constants for the built-in resources only give names.
        if *path == ["object", "resource"] {
            continue;
        }
        let code = module.text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for line in code {
            let name = kinds
                .iter()
                .chain(&["kubernetes.io/", "oarsman/"])
                .find(|name| line.contains(**name));
            assert_eq!(name, None, "{path:?}: {line}");
        }
    }
}

#[test]
fn no_two_files_import_each_other_unless_one_is_inside_the_other() {
    let mut pairs = Vec::new();
    for folder in entries(&root().join("crates")).chain([root().join("bins"), root().join("xtask")]) {
        let source = Crate::read(&folder);
        for module in source.0.keys() {
            for used in source.used_by(module) {
                // A parent sorts before its children, so this sees each pair once.
                if *module < used && !used.starts_with(module) && source.used_by(&used).contains(module) {
                    pairs.push(format!(
                        "{}: {} and {}",
                        folder.display(),
                        module.join("::"),
                        used.join("::")
                    ));
                }
            }
        }
    }
    assert_eq!(pairs, Vec::<String>::new());
}
