//! The page, in a browser.

use serde_json::{Value, json};

use super::{Desk, browser::Browser};
use crate::{json_lines, lab, offline::record};

const DRAWN: &str = "!!document.querySelector('.lane .tick')";

/// Each run's requests as the script has them: all of them, the failed ones, and its marks.
const REQUESTS: &str = "(async () => {
    const packed = Uint8Array.fromBase64(document.querySelector('.timeline script').textContent);
    const json = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
    const sum = (series) => series.flatMap((it) => it.counts).reduce((a, b) => a + b, 0);
    return (await new Response(json).json()).map((run) => {
        const series = run.lanes.flatMap((lane) => lane.series);
        const failed = series.filter((it) => it.kind === 'failed');
        return [sum(series), sum(failed), series.flatMap((it) => it.counts).length];
    });
})()";

fn verdict(record: &str) -> Value {
    json_lines(&lab(&["judge", "--json", record]).output().unwrap()).remove(0)
}

fn showing(desk: &Desk, records: &[&str]) -> Browser {
    let mut browser = Browser::start();
    browser.open(&desk.report(records), "light", 1200);
    assert_eq!(browser.until(DRAWN), true, "{:#?}", browser.complaints);
    browser
}

#[track_caller]
fn assert_shows(browser: &mut Browser, selector: &str, words: &str) {
    let text = browser.text(selector);
    assert!(text.contains(words), "{selector} has no `{words}`: {text}");
    assert_eq!(browser.complaints, [(); 0].map(|()| Value::Null));
}

#[test]
#[ignore = "needs root and Chromium"]
fn every_run_is_drawn_in_light_and_dark_and_fits_a_phone() {
    let names = ["abrupt-deletion", "graceful-deletion", "reset", "idle-connections"];
    let (desk, records) = (Desk::new(), names.map(record));
    let page = desk.report(&records.each_ref().map(String::as_str));
    let mut browser = Browser::start();
    let mut backgrounds = Vec::new();
    for (scheme, width) in [("light", 1200), ("dark", 360)] {
        browser.open(&page, scheme, width);
        for number in 1..=names.len() {
            let article = format!("#record-{number}");
            browser.click(&format!("a[href='{article}']"));
            browser.click(&format!("{article} .runs tbody tr:last-child button"));
            let drawn = format!("!!document.querySelector('{article} .chart:focus .glyph.served')");
            assert_eq!(browser.until(&drawn), true, "{article}: {:#?}", browser.complaints);
        }
        let fits = "[...document.querySelectorAll('html, section')]
            .every((it) => it.scrollWidth <= it.clientWidth)";
        assert_eq!(browser.evaluate(fits), true, "at {width} pixels");
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    assert_shows(&mut browser, "#record-1 .chart", "gap ");
    assert_shows(&mut browser, "#record-2 .chart", "margin ");
    assert_shows(&mut browser, "#record-3 .chart", "reset connections to ");
    assert_shows(&mut browser, "#record-4 .chart", "Prediction");

    let runs = verdict(&records[2])["runs"].take();
    let ledgers = runs.as_array().unwrap().iter().map(|it| it["ledger"]["tables"].as_u64());
    let packets: u64 = ledgers.flatten().sum();
    assert_shows(&mut browser, "#record-3 .ledger tr", &format!("by the rules{packets}\n"));

    browser.evaluate("console.error('red half')");
    assert_eq!(browser.complaints.len(), 1);
}

#[test]
#[ignore = "needs root and Chromium"]
fn the_timeline_zooms_from_seconds_to_a_stamps_two_bounds() {
    let (desk, deletion) = (Desk::new(), record("abrupt-deletion"));
    let (mut browser, verdict) = (showing(&desk, &[&deletion]), verdict(&deletion));
    let run = &verdict["runs"][0];
    browser.click(".cause button");
    browser.until("!!document.querySelector('.chosen')");
    let tallies = browser.text(".tally");
    let failed = tallies.lines().map(|it| it.split_once(" of ").unwrap().0.parse::<u64>().unwrap());
    assert_eq!(run["failures"], failed.sum::<u64>());
    let example = run["causes"][0]["example"]["id"].as_str().unwrap();
    assert_shows(&mut browser, ".readout", &format!("--request {example}"));

    browser.press("0");
    assert_shows(&mut browser, ".in-view", " s in view");
    // The first node to drop the pod after that request.
    let is_drop = |text: String| text.starts_with("Node ") && text.contains(": drops ");
    assert!((0..100).any(|_| (browser.press("n"), is_drop(browser.text(".readout"))).1));
    browser.press("Enter");
    assert_shows(&mut browser, ".in-view", " µs in view");
    let readout = browser.text(".readout");
    let is_shown = |drop: &Value| {
        let width = drop["latest_ns"].as_f64().unwrap() - drop["earliest_ns"].as_f64().unwrap();
        let shown = readout.split_once("(known to ").unwrap().1.split_once(" µs").unwrap().0;
        (shown.parse::<f64>().unwrap() * 1e3 / width - 1.0).abs() < 1e-3
    };
    assert!(run["propagation"].as_array().unwrap().iter().any(is_shown), "{readout}");
    let mark = "document.querySelector('.lane:has(.chosen) .mark.event').getBBox().width";
    assert!(browser.evaluate(mark).as_f64().unwrap() > 300.0);

    browser.mouse(".chart", json!({ "type": "mouseWheel", "deltaX": 0, "deltaY": 2000 }));
    browser.until("document.querySelector('.in-view').textContent.includes(' ms')");
    assert_shows(&mut browser, ".in-view", " ms in view");

    browser.click("[data-command=focus]");
    browser.clicks(".lane:last-child .mark.event", 2);
    assert_shows(&mut browser, ".readout", "Node worker2: drops ");
    assert_shows(&mut browser, ".in-view", " µs in view");
}

#[test]
#[ignore = "needs root and Chromium"]
fn names_that_hold_html_stay_text() {
    const NAME: &str = "</script><!--'><img src=x onerror=console.error(1)>&amp;";
    let desk = Desk::new();
    let doctored = desk.doctored("abrupt-deletion", |text| {
        let names = ["9czrb", "worker2", "cx6jz", "Delete a pod", "x86_64"];
        names.iter().fold(text, |text, name| text.replace(name, &format!("{name}{NAME}")))
    });
    let mut browser = showing(&desk, &[&doctored]);
    browser.click(".cause button");
    browser.until("!!document.querySelector('.chosen')");
    for place in ["header", ".cause", ".lane > div", ".readout", ".waterfall", ".facts"] {
        assert_shows(&mut browser, place, NAME);
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('img').length"), 0);
}

#[test]
#[ignore = "needs root and Chromium"]
fn void_runs_and_the_reference_labs_records_say_what_they_are() {
    let desk = Desk::new();
    let spoiled = desk.doctored("abrupt-deletion", |text| {
        // The first run loses a request, and the last its end.
        let mut lines: Vec<_> = text.lines().collect();
        let mut requests = (0..lines.len()).filter(|&it| lines[it].contains(r#"{"request":"#));
        lines.remove(requests.nth(100).unwrap());
        lines[..lines.len() - 1].join("\n")
    });
    let mut browser = showing(&desk, &[&spoiled]);
    assert_shows(&mut browser, ".verdict", "Undecided");
    assert_shows(&mut browser, ".verdict", "2 void runs");
    assert_shows(&mut browser, ".runs tbody tr:last-child", "cut short");
    browser.click(".runs button");
    browser.until("!!document.querySelector('.chart:focus')");
    assert_shows(&mut browser, ".notes", "This run does not count: the client on");

    let request = json!({ "ev": "req", "t": 1100, "d": 1, "o": "refused", "p": "c", "n": "A" });
    let invented = json!({
        "format": "systems.kind-cell-record/2",
        "cell": {
            "name": "theirs", "calibrates": false,
            "trigger": { "kind": "rst" }, "prediction": { "kind": "none" },
        },
        "runs": [{
            "env": 0, "warmup": false, "start": 0, "end": 5000, "replicas": [], "lines": [request],
            "acts": { "fault": 1000, "heal": 2000 },
        }],
    });
    let mut browser = showing(&desk, &[&desk.write("theirs", invented.to_string().as_bytes())]);
    assert_shows(&mut browser, ".verdict", "The prediction fails");
    assert_shows(&mut browser, ".verdict", "a record of the reference lab");
    assert_shows(&mut browser, ".legend", "failed");
}

#[test]
#[ignore = "needs root and Chromium"]
fn bundles_lose_no_request_and_are_owned_up_to() {
    let (desk, deletion) = (Desk::new(), record("abrupt-deletion"));
    // Runs share the room, so many small ones leave little for each of the real ones.
    let crowded = desk.doctored("abrupt-deletion", |text| {
        let first = |kind: &str| text.lines().find(|it| it.starts_with(kind)).unwrap();
        let empty = format!("{}\n{}\n", first(r#"{"begin""#), first(r#"{"end""#));
        text.clone() + &empty.repeat(997)
    });
    for (record, is_bundled) in [(&deletion, false), (&crowded, true)] {
        let mut browser = showing(&desk, &[record]);
        let drawn = browser.evaluate(REQUESTS);
        for (index, run) in verdict(record)["runs"].as_array().unwrap().iter().enumerate() {
            let [all, failed, marks] = [0, 1, 2].map(|it| &drawn[index][it]);
            assert_eq!((all, failed), (&run["requests"], &run["failures"]));
            assert_eq!(marks != all, is_bundled);
        }
        assert_eq!(browser.text(".notes").contains("in bundles"), is_bundled);
    }
}
