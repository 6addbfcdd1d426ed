//! `cargo xtask snippets`: compiles the Rust in the docs as a reader would, in crates outside the workspace.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::tools::{cargo, root, target};

const GUIDE: &str = "writing-a-controller";
/// Each has a file in `docs/snippets`, with a line [`MARK`] for each of its blocks.
const OTHER_PAGES: [&str; 2] = ["embedding", "reconciler"];
const MARK: &str = "// The page's next block.";

pub fn check() -> Result<()> {
    let shell = Shell::new()?;
    let folder = shell.create_temp_dir()?;
    write_guide(&shell, &folder.path().join("guide"))?;
    write_other_pages(&shell, &folder.path().join("pages"))?;

    let cargo = cargo();
    shell.set_var("CARGO_TARGET_DIR", target().join("lint"));
    for (package, flags) in [("guide", &[][..]), ("pages", &["--tests"])] {
        let package = folder.path().join(package);
        shell.copy_file(root().join("Cargo.lock"), &package)?;
        shell.change_dir(package);
        // The repository's own choice of a Kubernetes version must not make up for a manifest that has none.
        cmd!(shell, "nice -n 19 {cargo} check {flags...}")
            .env_remove("K8S_OPENAPI_ENABLED_VERSION")
            .run()?;
    }
    Ok(())
}

/// The guide's manifest and blocks make a library as they are.
fn write_guide(shell: &Shell, package: &Path) -> Result<()> {
    let page = read_page(shell, GUIDE)?;
    let dependencies = blocks(&page, "toml").concat();
    write_manifest(shell, package, &dependencies)?;
    Ok(shell.write_file(package.join("src/lib.rs"), blocks(&page, "rust").concat())?)
}

fn write_other_pages(shell: &Shell, package: &Path) -> Result<()> {
    let snippets = root().join("docs/snippets");
    write_manifest(shell, package, &shell.read_file(snippets.join("dependencies.toml"))?)?;
    shell.write_file(
        package.join("src/guide.rs"),
        blocks(&read_page(shell, GUIDE)?, "rust").concat(),
    )?;
    let mut library = String::from("#![allow(unused)]\nmod guide;\n");
    for name in OTHER_PAGES {
        let mut code = shell.read_file(snippets.join(format!("{name}.rs")))?;
        let blocks = blocks(&read_page(shell, name)?, "rust");
        ensure!(
            code.matches(MARK).count() == blocks.len(),
            "docs/snippets/{name}.rs needs a place for each of {} blocks",
            blocks.len()
        );
        for block in blocks {
            code = code.replacen(MARK, &block, 1);
        }
        shell.write_file(package.join(format!("src/{name}.rs")), code)?;
        library += &format!("mod {name};\n");
    }
    Ok(shell.write_file(package.join("src/lib.rs"), library)?)
}

/// Each of oarsman's crates is taken from this checkout.
fn write_manifest(shell: &Shell, package: &Path, dependencies: &str) -> Result<()> {
    let mut manifest = String::from("[package]\nname = \"snippets\"\nedition = \"2024\"\n\n");
    for line in dependencies.lines() {
        let name = line.strip_prefix("oarsman-").and_then(|rest| rest.split(' ').next());
        let path = root().join("crates").join(name.unwrap_or_default());
        manifest += &line.replace(r#"git = "URL""#, &format!("path = {path:?}"));
        manifest.push('\n');
    }
    Ok(shell.write_file(package.join("Cargo.toml"), manifest)?)
}

fn read_page(shell: &Shell, name: &str) -> Result<String> {
    shell
        .read_file(root().join(format!("docs/{name}.md")))
        .context("a page of the docs is missing")
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let opening = format!("```{language}\n");
    let rests = page.split(&opening).skip(1);
    rests
        .filter_map(|rest| Some(rest.split_once("```")?.0.to_owned()))
        .collect()
}
