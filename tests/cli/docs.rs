//! The help, and the commands that the docs show.

use crate::harness::{Folder, project, text};

/// Runs each `sh` block of each page, in a folder that has `fixtures/`.
#[cfg(unix)]
#[test]
fn the_commands_in_the_docs_run() {
    let pages = std::fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut commands = 0;
    for page in pages
        .chain([project("README.md")])
        .filter(|page| page.extension().is_some_and(|ending| ending == "md"))
    {
        let folder = Folder::new();
        std::os::unix::fs::symlink(project("fixtures"), folder.path("fixtures")).unwrap();
        for block in std::fs::read_to_string(&page).unwrap().split("```sh\n").skip(1) {
            // Cargo and Python lines build or time the project. A scheduler is stood in for by its variables.
            let runnable =
                |line: &&str| !["cargo ", "python ", "parallel "].iter().any(|start| line.starts_with(start));
            let script =
                block.split("```").next().unwrap().lines().filter(runnable).collect::<Vec<_>>().join("\n");
            let output = folder.shell(&format!("set -euo pipefail; SLURM_ARRAY_TASK_ID=1 SLURM_ARRAY_TASK_COUNT=4 SLURM_CPUS_PER_TASK=2\n{script}"));
            assert!(output.status.success(), "{}:\n{script}\n{}", page.display(), text(&output.stderr));
            commands += script.matches("upsamp ").count();
        }
    }
    assert!(commands > 20, "only {commands} commands were found");
}

#[test]
fn short_help_fits_one_screen_and_the_docs_name_every_flag() {
    let (folder, page) = (Folder::new(), std::fs::read_to_string(project("docs/commands.md")).unwrap());
    let output = |line: &str| text(&folder.command(line).output().unwrap().stdout);
    for command in ["", "resize", "grad", "pool", "unpool", "info"] {
        let help = output(&format!("{command} -h"));
        assert!(help.lines().count() <= 24 && help.lines().all(|line| line.len() <= 80), "{help}");
        for flag in
            output(&format!("{command} --help")).split_whitespace().filter(|word| word.starts_with("--"))
        {
            let flag: String = flag.chars().take_while(|c| c.is_ascii_lowercase() || *c == '-').collect();
            assert!(page.contains(&flag), "docs/commands.md lacks {flag}");
        }
    }
    assert!(output("resize --help").contains("Examples:"));
    assert!(
        output("completions bash").contains("--skip-existing")
            && output("man").contains("to resume a stopped run")
    );
}
