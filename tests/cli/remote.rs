//! Charts, bases and files from other hosts, all on loopback.

use crate::charts::{SETTINGS, data, needs_helm};
use crate::folder::Folder;
use crate::git_server::{GitServer, Mood};
use crate::registry::{Registry, archive, chart_file};
use crate::repo::Repo;

fn with_web() -> (Registry, String) {
    let registry = Registry::start();
    registry.publish(
        "web",
        "1.0.0",
        &[
            ("templates/a.yaml", SETTINGS),
            ("values.yaml", "colour: grey"),
        ],
    );
    registry.publish(
        "web",
        "1.1.0+b7",
        &[
            ("templates/a.yaml", SETTINGS),
            ("values.yaml", "colour: red"),
        ],
    );
    let flag = format!("--allow-remote {}", registry.host);
    (registry, flag)
}

fn using(repo: &str) -> Folder {
    let entry = format!("helmCharts:\n- {{name: web, repo: '{repo}', version: 1.0.0}}\n");
    Folder::checkout(&[("kustomization.yaml", &entry), (".gitignore", ".cache")])
}

#[test]
fn a_chart_is_fetched_once_and_only_from_an_allowed_host() {
    needs_helm!();
    for address in [Registry::repository, Registry::oci] {
        let (registry, flag) = with_web();
        let folder = using(&address(&registry));
        for command in [
            "validate",
            "render",
            "plan --base HEAD",
            "render --allow-remote 127.0.0.1",
        ] {
            let run = folder.run(command);
            assert!(
                run.code == Some(1) && (run.out + &run.err).contains(&flag),
                "{command}"
            );
        }
        assert_eq!(registry.requests(), []);

        assert_eq!(data(&folder, &flag)["colour"], "grey");
        folder.replace("kustomization.yaml", "1.0.0", "1.1.0+b7");
        let plan = folder.run(&format!("plan --base HEAD {flag}")).exits(0);
        assert!(plan.contains("grey") && plan.contains("red"), "{plan}");

        registry.set_down(true);
        assert_eq!(data(&folder, &flag)["colour"], "red");
        folder.run("render").refuses(&flag);
        folder.replace("kustomization.yaml", "1.1.0+b7", "2.0.0");
        folder
            .run(&format!("render {flag}"))
            .refuses("kustomization.yaml:2:3: cannot fetch");
        registry.set_down(false);
        folder.run(&format!("render {flag}")).refuses("2.0.0");
    }
}

#[test]
fn a_login_goes_only_to_its_host_and_a_redirect_only_to_an_allowed_one() {
    needs_helm!();
    for (address, moved) in [
        (
            Registry::repository as fn(&Registry) -> String,
            "/charts/web-",
        ),
        (Registry::oci, "/v2/team/web/blobs/"),
    ] {
        let ((registry, flag), storage) = (with_web(), Registry::start());
        let folder = using(&address(&registry));
        folder.write("login.txt", registry.require_login("robot:hunter2"));
        folder
            .run(&format!("render {flag}"))
            .refuses("--remote-credentials-file");
        let flags = format!("{flag} --remote-credentials-file login.txt");
        registry.redirect(moved, &format!("http://{}/web?rest=", storage.host));

        folder
            .run(&format!("render {flags}"))
            .refuses(&format!("--allow-remote {}", storage.host));
        assert_eq!(storage.requests(), []);

        let flags = format!("{flags} --allow-remote {}", storage.host);
        storage.put("/web", "<html>Sorry</html>");
        assert_eq!(folder.run(&format!("render {flags}")).code, Some(1));
        let files = [
            ("Chart.yaml", &*chart_file("web", "1.0.0")),
            ("templates/a.yaml", SETTINGS),
            ("values.yaml", "colour: grey"),
        ];
        storage.put("/web", archive("web", &files));
        assert_eq!(data(&folder, &flags)["colour"], "grey");
        assert!(storage.requests().iter().all(|(_, login)| login.is_empty()));
    }
}

#[test]
fn a_dependency_is_fetched_at_its_locked_version_and_a_values_file_never() {
    needs_helm!();
    let (registry, flag) = with_web();
    let dependency = format!(
        "dependencies:\n- {{name: web, version: ^1.0.0, repository: '{}'}}\n",
        registry.oci()
    );
    let folder = Folder::checkout(&[(
        "app/Chart.yaml",
        &(chart_file("app", "1.0.0") + &dependency),
    )]);
    folder
        .run(&format!("render app {flag}"))
        .refuses("app/Chart.yaml:5:3: the chart web has no exact version");
    folder.write("app/Chart.lock", dependency.replace('^', ""));
    folder.run("render app").refuses(&flag);
    let entry = format!(
        "helmGlobals: {{chartHome: .}}\nhelmCharts: [{{name: app, valuesFile: 'http://{}/v.yaml'}}]",
        registry.host
    );
    folder.write("kustomization.yaml", entry);
    folder
        .run(&format!("render {flag}"))
        .refuses("no file of the repository");
    folder.write(
        "app/values.schema.json",
        format!(r#"{{"$ref": "http://{}/schema.json"}}"#, registry.host),
    );

    assert_eq!(data(&folder, &format!("app {flag}"))["colour"], "grey");

    let is_expected = |(path, _): &(String, String)| path.starts_with("/v2/") || path == "/token";
    assert!(
        registry.requests().iter().all(is_expected),
        "{:?}",
        registry.requests()
    );
}

#[test]
fn a_base_comes_at_a_tag_or_a_commit_with_its_own_remote_parts() {
    needs_helm!();
    let ((registry, of_charts), home) = (with_web(), tempfile::tempdir().unwrap());
    registry.put(
        "/all.yaml",
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: fetched}}",
    );
    let repo = Repo::new(home.path().join("base"));
    repo.write("deploy/app/kustomization.yaml", "resources: [../common]");
    repo.commit();
    let parts = format!(
        "resources: ['http://{}/all.yaml']\nhelmCharts: [{{name: web, version: 1.0.0, repo: '{}'}}]",
        registry.host,
        registry.oci()
    );
    repo.write("deploy/common/kustomization.yaml", &parts);
    let commit = repo.commit();
    repo.git(&["tag", "-am", "One", "v1"]);
    let server = GitServer::of(&repo);
    let of_base = format!("--allow-remote {}", server.url.split('/').nth(2).unwrap());
    let using = |reference: &str| {
        let text = format!(
            "namespace: store\nresources:\n- {}//deploy/app{reference}\n",
            server.url
        );
        Folder::checkout(&[("kustomization.yaml", &text)])
    };
    let flags = format!("{of_base} {of_charts}");
    using("")
        .run(&format!("render {flags}"))
        .refuses("kustomization.yaml:3:3: this base names no version");
    using("?ref=main")
        .run(&format!("render {flags}"))
        .refuses("name a tag or a whole commit id");
    for reference in ["v1", &commit] {
        let folder = using(&format!("?ref={reference}"));
        folder.run("render").refuses(&of_base);
        folder.run(&format!("render {of_base}")).refuses(&of_charts);
        server.turn(Mood::Down);
        assert_eq!(data(&folder, &flags)["namespace"], "store");
        assert!(
            folder
                .run(&format!("render {flags}"))
                .exits(0)
                .contains("name: fetched")
        );
        server.turn(Mood::Serving);
    }

    registry.redirect("/moved.git", &server.url);
    let folder = Folder::checkout(&[(
        "kustomization.yaml",
        &format!(
            "resources: ['http://{}/moved.git//deploy/app?ref=v1']",
            registry.host
        ),
    )]);
    folder.run(&format!("render {of_charts}")).refuses(&of_base);
    assert_eq!(data(&folder, &flags)["colour"], "grey");
}

#[test]
fn a_ca_file_without_a_certificate_is_named_by_its_own_flag() {
    needs_helm!();
    let (registry, flag) = with_web();
    let folder = using(&registry.repository());
    folder.write("ca.pem", "nothing");

    let said = folder
        .run(&format!("validate {flag} --remote-ca-file ca.pem"))
        .exits(1);

    assert!(
        said.contains("--remote-ca-file ca.pem has no valid certificate"),
        "{said}"
    );
}
