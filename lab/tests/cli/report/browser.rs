//! Headless Chromium with no network, driven by its DevTools protocol over a pipe.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Chromium reads the protocol from descriptor 3, and writes it to 4. The new network namespace
/// takes root, and as root Chromium starts only without its sandbox.
const LAUNCH: &str = r#"exec unshare --net chromium-headless-shell --remote-debugging-pipe \
    --no-sandbox --disable-gpu --disable-background-networking --disable-component-update \
    --no-first-run --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>"$0/log""#;

pub(super) struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    profile: TempDir,
    session: Option<Value>,
    last_id: u64,
    /// Each exception, console message, and request for anything but the page.
    pub(super) complaints: Vec<Value>,
}

impl Browser {
    pub(super) fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", LAUNCH]).arg(profile.path());
        let mut process = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, answers, profile, session: None, last_id: 0, complaints: Vec::new() };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    pub(super) fn open(&mut self, page: &Path, scheme: &str, width: u32) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        let screen =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.send("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        while self.receive()["method"] != "Page.loadEventFired" {}
    }

    /// The value of an expression, once it is a true one. It is null after a minute without.
    pub(super) fn until(&mut self, expression: &str) -> Value {
        self.evaluate(&format!(
            "(async () => {{ for (let tries = 0; tries < 3000; tries++) {{
                const value = {expression};
                if (value) return value;
                await new Promise((resume) => setTimeout(resume, 20));
            }} }})()"
        ))
    }

    pub(super) fn evaluate(&mut self, expression: &str) -> Value {
        let params =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let mut answer = self.call("Runtime.evaluate", params);
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// The text of all that a selector matches.
    pub(super) fn text(&mut self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        self.evaluate(&format!("{all}.map((it) => it.textContent).join('\\n')"))
            .as_str()
            .unwrap()
            .into()
    }

    pub(super) fn click(&mut self, selector: &str) {
        self.clicks(selector, 1);
    }

    pub(super) fn clicks(&mut self, selector: &str, times: u8) {
        for count in 1..=times {
            for kind in ["mousePressed", "mouseReleased"] {
                self.mouse(
                    selector,
                    json!({ "type": kind, "button": "left", "clickCount": count }),
                );
            }
        }
    }

    /// A mouse event in the middle of an element.
    pub(super) fn mouse(&mut self, selector: &str, mut event: Value) {
        let middle = self.evaluate(&format!(
            "(async () => {{
                const element = document.querySelector({});
                element.scrollIntoView({{ block: 'center' }});
                await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
                const {{ x, y, width, height }} = element.getBoundingClientRect();
                return [x + width / 2, y + height / 2];
            }})()",
            json!(selector)
        ));
        (event["x"], event["y"]) = (middle[0].clone(), middle[1].clone());
        self.call("Input.dispatchMouseEvent", event);
    }

    pub(super) fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        // If Chromium has gone, the next read says why.
        let _ = write!(self.process.stdin.as_ref().unwrap(), "{message}\0");
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        let log = || std::fs::read_to_string(self.profile.path().join("log"));
        assert_eq!(bytes.pop(), Some(0), "Chromium ended: {:?}", log());
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        let is_complaint = match message["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Network.requestWillBeSent" => message["params"]["type"] != "Document",
            _ => false,
        };
        self.complaints.extend(is_complaint.then(|| message.clone()));
        message
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes, as waiting makes it.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
