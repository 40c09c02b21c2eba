//! The status page, in Chromium.

use crate::client::{start_serving, wait};
use crate::on_call::{image, run};
use crate::programs::Browser;
use crate::receiver::{Mock, SECRET, Service, secret_file};
use crate::rollouts::Prometheus;
use crate::support::*;

fn commit(w: &World, title: &str, files: &[&Manifest]) -> String {
    files
        .iter()
        .for_each(|file| w.repo.write(&file.path, &file.yaml()));
    w.repo.git(&["add", "--all"]);
    w.repo.git(&["commit", "--message", title]);
    w.repo.head()
}

#[test]
fn it_follows_releases_without_a_reload() {
    let w = control_plane!();
    let Some(browser) = Browser::start(w.folder()) else {
        return;
    };
    let [shop, search, blog] = ["shop", "search", "blog"].map(|name| w.stackset(name).replicas(2));
    let first = commit(
        &w,
        "Add the shop, search and the blog",
        &[&shop, &search, &blog],
    );
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);
    browser.open(&format!("http://{}/", agent.address()));
    assert_eq!(browser.texts(".set .badge"), ["Ready"; 3]);

    let canary = shop
        .version("v2")
        .traffic(&[("shop-v1", 80), ("shop-v2", 20)]);
    wait(
        &w,
        &commit(&w, "Give shop v2 a fifth of the traffic", &[&canary]),
    )
    .ends_with(0);
    wait(
        &w,
        &commit(&w, "Release search v2", &[&search.version("v2").broken()]),
    )
    .ends_with(1);
    w.hold_pods("blog-v2");
    commit(&w, "Release blog v2", &[&blog.version("v2")]);

    eventually_eq(
        "the commits",
        ["Rolling out", "Stalled", "Serving", "Serving"],
        || browser.texts(".commits .badge"),
    );
    eventually_eq(
        "the weights",
        [
            "100% → 0%",
            "0% → 100%",
            "100% → 0%",
            "0% → 100%",
            "80%",
            "20%",
        ],
        || browser.texts(".weight"),
    );
    eventually(
        "it says why",
        || matches!(&browser.texts(".why")[..], [search, blog] if search.contains("ImagePullBackOff") && blog.contains("0 of 2")),
    );
    let share =
        "(bar => bar.getBoundingClientRect().width / bar.parentNode.getBoundingClientRect().width)";
    let drawn = browser.evaluate(&format!(
        "Math.round(100 * {share}([...document.querySelectorAll('.actual')].at(-1)))"
    ));
    assert_eq!(drawn, 20);
    let elsewhere = "performance.getEntriesByType('resource').filter(one => !one.name.startsWith(location.origin))";
    assert_eq!(browser.evaluate(elsewhere), json!([]));
    assert_eq!(
        browser.post("/se/log", json!({"type": "browser"})),
        json!([])
    );

    agent.kill();
    eventually("it says that it is out of date", || {
        !browser.texts("#offline").is_empty()
    });
}

#[test]
fn a_thousand_sets_can_be_filtered_and_text_stays_text() {
    let w = control_plane!();
    let Some(browser) = Browser::start(w.folder()) else {
        return;
    };
    let markup = r#""><img src=x onerror=alert(1)>"#;
    // Sets that are at fault cost the shared control plane nothing.
    let faulty = (0..999).map(|number| {
        w.stackset(&format!("app-{number:03}"))
            .traffic(&[("unknown", 1)])
            .yaml()
    });
    w.repo
        .write("many.yaml", &Vec::from_iter(faulty).join("---\n"));
    w.repo.write(&format!("{markup}.yaml"), "a: [\n");
    commit(&w, markup, &[&w.stackset("shop")]);
    let agent = w.start_agent();
    w.wait_for_condition("shop", "Ready", true, "");
    agent.catch_up();
    let names = || {
        Vec::from_iter(
            browser
                .texts(".set h2")
                .iter()
                .map(|name| name.replace(&format!("{}/", w.namespace), "")),
        )
    };

    browser.open(&format!("http://{}/", agent.address()));

    assert_eq!(
        browser.texts("nav[aria-label=States] > a"),
        ["All 1000", "Stalled 999", "Reconciling 0", "Ready 1"]
    );
    assert_eq!(names().len(), 100);
    assert_eq!(browser.texts(".commits .title"), [markup]);
    assert_has(&browser.texts("#summary .problem").join("\n"), markup);
    browser.screenshot("thousand-sets.png");
    browser.open(text(
        &browser.evaluate("document.querySelector('[rel=next]').href"),
    ));
    assert_eq!(names()[0], "app-100");
    browser.type_into("[name=q]", "APP-99");
    eventually_eq("the number of sets", 9, || names().len());
    browser.type_into("[name=q]", markup);
    eventually_eq("the note", ["No StackSet matches."], || {
        browser.texts(".empty")
    });
    browser.post("/refresh", json!({}));
    assert_eq!(
        browser.evaluate("[document.forms[0].q.value, document.images.length]"),
        json!([format!("APP-99{markup}"), 0])
    );
    browser.open(&format!("http://{}/?state=Ready&page=99", agent.address()));
    assert_eq!(names(), ["shop"]);
}

/// Whether all of the first element that matches can be seen without scrolling.
fn is_on_the_first_screen(browser: &Browser, selector: &str) -> bool {
    let inside = "(box => box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth)";
    browser.evaluate(&format!(
        "{inside}(document.querySelector({selector:?}).getBoundingClientRect())"
    )) == true
}

#[test]
fn its_first_screen_says_what_is_wrong_since_when_by_whom_and_what_to_run() {
    let w = control_plane!();
    let Some(browser) = Browser::start(w.folder()) else {
        return;
    };
    let prometheus = Prometheus::answering("0.002");
    let check = json!({"name": "errors", "interval": "1s", "prometheus": {"query": "errors{stack=\"$stack\"}", "max": 0.01}});
    let steps = json!([{"weight": 10, "hold": "1h"}, {"weight": 50, "hold": "1h"}]);
    let search = (w.stackset("search").replicas(2))
        .spec(json!({"rollout": {"steps": steps, "checks": [check]}}));
    let shop = w.stackset("shop").replicas(2);
    let first = commit(&w, "Add the shop and search", &[&image(&shop, 1), &search]);
    let agent = prometheus.agent(&w);
    wait(&w, &first).ends_with(0);
    wait(&w, &commit(&w, "Show prices with tax", &[&image(&shop, 2)])).ends_with(0);
    let bad = commit(&w, "Release the new checkout", &[&image(&shop, 3).broken()]);
    wait(&w, &bad).ends_with(1);
    commit(&w, "Rank by sales", &[&search.version("v2")]);
    w.serves("search", [("search-v1", 90), ("search-v2", 10)]);

    browser.open(&format!("http://{}/", agent.address()));

    eventually("it has the canary's share, step, check and wait", || {
        let said = browser.texts(".set .why").join("\n");
        ["[10% for 1h] > 50%", "at 10%", "left", "0.002 (max 0.01)"]
            .iter()
            .all(|it| said.contains(it))
    });
    let failure = browser.texts(".failure").join("\n");
    for part in [
        "PodsFailing",
        "since",
        "ImagePullBackOff",
        &bad[..8],
        "Release the new checkout",
        "by Test",
    ] {
        assert_has(&failure, part);
    }
    let command = format!(
        "stackpull rollback shop --default-namespace {} --push",
        w.namespace
    );
    browser.evaluate("document.querySelector('.failure .copy').click()");
    assert_eq!(browser.evaluate("getSelection().toString()"), command);
    browser.evaluate("getSelection().empty()");
    let releases = browser.texts("[id$='/shop'] .releases li");
    for (line, parts) in releases.iter().zip([
        ["Serving", "shop:2", "Show prices with tax"],
        ["Never served", "broken", "Release the new checkout"],
        ["Replaced", "shop:1", "Add the shop and search"],
    ]) {
        parts.iter().for_each(|part| assert_has(line, part));
    }
    assert_eq!(releases.len(), 3);
    assert!(is_on_the_first_screen(&browser, ".failure"));
    browser.screenshot("status-page.png");

    let phone = json!({"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": true});
    browser.post(
        "/goog/cdp/execute",
        json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": phone}),
    );
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth"),
        360
    );
    assert!(is_on_the_first_screen(&browser, ".failure"));
    browser.screenshot("phone.png");
}

#[test]
fn it_refreshes_under_a_selection_and_keeps_that_and_the_focus_and_the_scroll() {
    let w = control_plane!();
    let Some(browser) = Browser::start(w.folder()) else {
        return;
    };
    let sets = ["api", "blog", "cart", "mail", "news", "shop"].map(|it| w.stackset(it));
    let agent = start_serving(&w, &sets.each_ref());
    browser.post("/window/rect", json!({"width": 800, "height": 400}));
    browser.open(&format!("http://{}/", agent.address()));
    browser.evaluate(
        "(window.link = document.querySelector('nav a:last-of-type')).focus(),
         getSelection().selectAllChildren(document.querySelector(\"[id$='/news'] .image\")),
         document.querySelector(\"[id$='/news']\").scrollIntoView()",
    );
    let place = "[document.activeElement === window.link, getSelection().toString(),
        Math.abs(document.querySelector(\"[id$='/news']\").getBoundingClientRect().top) < 2]";
    let before = json!([true, "registry.invalid/news", true]);
    assert_eq!(browser.evaluate(place), before);

    w.commit(&[&sets[1].version("v2").broken()]);

    eventually_eq("the failures", 1, || browser.texts(".failure").len());
    assert_eq!(browser.evaluate(place), before);
    agent.kill();
    eventually("it says that it is out of date", || {
        !browser.texts("#offline").is_empty()
    });
    assert!(is_on_the_first_screen(&browser, "#offline"));
}

#[test]
fn what_holds_a_set_and_what_was_reverted_are_plain_to_see() {
    let w = control_plane!();
    let Some(browser) = Browser::start(w.folder()) else {
        return;
    };
    let [api, blog, cart, shop] = ["api", "blog", "cart", "shop"].map(|it| w.stackset(it));
    let agent = start_serving(&w, &[&api, &blog, &cart, &image(&shop, 1)]);
    wait(&w, &w.commit(&[&image(&shop, 2)])).ends_with(0);
    run(&w, "rollback shop --commit");
    let bad = w.commit(&[&blog.version("v2")]);
    wait(&w, &bad).ends_with(0);
    wait(&w, &w.repo.revert(&bad)).ends_with(0);
    w.kubectl("annotate stackset api stackpull.dev/suspend=true");
    w.commit(&[
        &blog.annotated("stackpull.dev/freeze", "Mon/Sun UTC"),
        &cart.traffic(&[("unknown", 1)]),
    ]);

    browser.open(&format!("http://{}/", agent.address()));

    for (set, mark) in [
        ("api", "Suspended"),
        ("blog", "Frozen"),
        ("cart", "Held"),
        ("shop", "Rolled back"),
    ] {
        eventually_eq(set, [mark], || {
            browser.texts(&format!("[id$='/{set}'] .mark"))
        });
    }
    eventually_eq(
        "the commits",
        ["Stalled", "Serving", "Reverted", "Serving", "Rolled back"],
        || browser.texts(".commits .badge"),
    );
    browser.screenshot("marks.png");
}

#[test]
fn commits_are_links_where_the_git_host_is_known() {
    let w = control_plane!();
    let first = w.commit(&[&w.stackset("shop")]);
    let (server, host) = (GitServer::of(&w.repo), Mock::start(Service::Gitea));
    let agent = (w.agent().flag("--repo", &server.url))
        .flag("--cluster-name", "production")
        .flag("--commit-status", "gitea")
        .flag("--commit-status-url", &host.url())
        .flag(
            "--commit-status-token-file",
            &secret_file(&w, "token", SECRET),
        )
        .start();
    wait(&w, &first).ends_with(0);
    let link = format!(
        "href=\"{}/commit/{first}\"",
        server.url.trim_end_matches(".git")
    );
    assert_has(&agent.page("/").unwrap(), &link);
}
