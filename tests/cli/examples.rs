//! What `examples/` offers for copying.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::folder::{Folder, SETTINGS, SHOP, path_with_tools, stackpull};
use crate::repo::output_of;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn each_command_of_the_index_renders_a_folder_that_has_no_warning() {
    let index = std::fs::read_to_string(format!("{ROOT}/examples/README.md")).unwrap();
    let commands = Vec::from_iter(
        index
            .split('`')
            .filter_map(|it| it.strip_prefix("stackpull render ")),
    );
    assert_eq!(commands.len(), 4);
    let folder = Folder::with(&[]);
    output_of(
        Command::new("cp")
            .arg("-r")
            .arg(Path::new(ROOT).join("examples"))
            .arg(folder.path()),
    );
    for rest in commands
        .into_iter()
        .chain(["examples/two-clusters/staging"])
    {
        assert!(
            stackpull(folder.path(), &format!("render {rest}"))
                .exits(0)
                .contains("kind: Stack\n")
        );
        let found = folder.run(&format!("validate {rest} -o json")).exits(0);
        let found: Value = serde_json::from_str(&found).unwrap();
        assert_eq!(found["warnings"], serde_json::json!([]), "{rest}");
    }
}

/// Runs a job's commands as its host would, on a clone of a branch that releases v2. Returns the clone
/// with the file that the job has written, or else what it has said.
fn run_job(
    file: &str,
    image: &str,
    script: fn(&Value) -> (&Value, Vec<&Value>),
) -> Result<Folder, String> {
    let job = std::fs::read_to_string(format!("{ROOT}/examples/ci/{file}")).unwrap();
    let job: Value = serde_saphyr::from_str(&job).unwrap();
    let origin = Folder::checkout(&[("shop.yaml", SHOP), ("settings.yaml", SETTINGS)]);
    origin.git("branch base");
    origin.replace("shop.yaml", "version: v1", "version: v2");
    origin.replace("shop.yaml", "shop:1", image);
    origin.commit();
    let (clone, release, temporary) = (Folder::with(&[]), Folder::with(&[]), Folder::with(&[]));
    clone.git(&format!("clone -q {} .", origin.path().display()));
    std::os::unix::fs::symlink(
        env!("CARGO_BIN_EXE_stackpull"),
        release.path().join("stackpull"),
    )
    .unwrap();
    let pack = "tar -czf a.tar.gz stackpull && sha256sum a.tar.gz";
    let sum = output_of(
        Command::new("sh")
            .args(["-c", pack])
            .current_dir(release.path()),
    );

    let (variables, steps) = script(&job);
    for step in steps {
        let lines = step
            .as_array()
            .map_or(vec![step], |all| all.iter().collect());
        let lines = Vec::from_iter(lines.iter().map(|it| it.as_str().unwrap()));
        let variables = variables.as_object().unwrap().iter();
        let output = Command::new("bash")
            .args(["-eo", "pipefail", "-c", &lines.join("\n")])
            .current_dir(clone.path())
            .env_clear()
            .envs(variables.map(|(name, value)| (name, value.as_str().unwrap())))
            .env("PATH", path_with_tools())
            .env(
                "STACKPULL_URL",
                format!("file://{}/a.tar.gz", release.path().display()),
            )
            .env("STACKPULL_SHA256", &sum[..64])
            .envs(["TMPDIR", "RUNNER_TEMP", "HOME"].map(|it| (it, temporary.path())))
            .env("GITHUB_BASE_REF", "base")
            .env("GITHUB_STEP_SUMMARY", clone.path().join("summary"))
            .env(
                "CI_MERGE_REQUEST_DIFF_BASE_SHA",
                origin.git("rev-parse base").trim(),
            )
            .output()
            .unwrap();
        if !output.status.success() {
            return Err(String::from_utf8([output.stdout, output.stderr].concat()).unwrap());
        }
    }
    Ok(clone)
}

#[test]
fn the_job_for_github_writes_the_plan_or_annotates_a_fault() {
    let run = |image| {
        run_job("github.yaml", image, |it| {
            let job = &it["jobs"]["plan"];
            let steps = job["steps"].as_array().unwrap().iter();
            (&job["env"], steps.filter_map(|it| it.get("run")).collect())
        })
    };
    assert!(run("shop:2").unwrap().read("summary").contains("shop-v2-"));
    assert!(
        run("<IMAGE>")
            .err()
            .unwrap()
            .contains("::error file=shop.yaml,line=16")
    );
}

#[test]
fn the_job_for_gitlab_writes_the_plan_or_fails_for_a_fault() {
    let run = |image| {
        run_job("gitlab.yaml", image, |it| {
            (
                &it["stackpull"]["variables"],
                vec![&it["stackpull"]["script"]],
            )
        })
    };
    assert!(
        run("shop:2")
            .unwrap()
            .read("stackpull-plan.txt")
            .contains("shop-v2-")
    );
    assert!(run("<IMAGE>").err().unwrap().contains("shop.yaml:16"));
}
