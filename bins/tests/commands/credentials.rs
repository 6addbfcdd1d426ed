//! Kubeconfigs as people have them, tried with the real binary against a server that only echoes what it was sent.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Answers every request with an error that quotes its `Authorization` header, and with 300 warnings.
fn echo_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let sent: String = head.filter(|line| line.starts_with("authorization")).collect();
            let body = json!({"code": 400, "message": format!("got <{sent}>")}).to_string();
            let warnings: String = (0..300)
                .map(|number| format!("warning: 299 - \"w{}\"\r\n", number % 2))
                .collect();
            let length = body.len();
            write!(
                stream,
                "HTTP/1.1 400 Bad\r\nconnection: close\r\ncontent-length: {length}\r\n{warnings}\r\n{body}"
            )
            .ok();
        }
    });
    address
}

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self, name: &str, content: &str) -> String {
        let path = self.0.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    fn kubeconfig(&self, server: &str, user: &Value) -> String {
        let config = json!({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}], "users": [{"name": "c", "user": user}],
        });
        self.file("config", &config.to_string())
    }
}

/// What `oarsman run` prints before it gives up.
fn run(variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_oarsman"));
    let output = command
        .arg("run")
        .env_clear()
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    text
}

fn run_as(home: &Home, user: &Value) -> String {
    run(&[(
        "KUBECONFIG",
        &home.kubeconfig(&format!("http://{}", echo_server()), user),
    )])
}

fn plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script]}})
}

#[test]
fn a_token_file_may_end_in_a_newline_and_beats_a_token() {
    let home = Home::new();
    let text = run_as(
        &home,
        &json!({"token": "inline", "tokenFile": home.file("token", "from-file\r\n")}),
    );
    assert!(text.contains("Bearer from-file>"), "{text}");
}

#[test]
fn a_token_with_a_line_break_inside_is_refused_unquoted() {
    let text = run_as(&Home::new(), &json!({"token": "first-half\nsecond-half"}));
    assert!(text.contains("line break") && !text.contains("half"), "{text}");
}

#[test]
fn each_of_hundreds_of_warnings_is_logged_once() {
    let text = run_as(&Home::new(), &json!({}));
    assert_eq!(text.matches("the API server warns").count(), 2, "{text}");
}

#[test]
fn a_plugin_is_run_once_at_the_start() {
    let home = Home::new();
    let runs = home.file("runs", "");
    let credential = json!({"status": {"token": "issued", "expirationTimestamp": "2020-01-01T00:00:00Z"}});
    let text = run_as(&home, &plugin(&format!("echo run >> {runs}; echo '{credential}'")));
    assert!(text.contains("Bearer issued>"), "{text}");
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "run\n");
}

#[test]
fn what_a_failing_plugin_printed_is_not_shown() {
    for script in ["echo sec''ret; echo sec''ret >&2; exit 3", "echo 'status: [sec''ret'"] {
        let text = run_as(&Home::new(), &plugin(script));
        assert!(
            text.contains("the credential plugin /bin/sh") && !text.contains("secret"),
            "{text}"
        );
    }
}

#[test]
fn a_server_without_a_scheme_or_tls_is_plain_and_gets_no_credential() {
    let home = Home::new();
    let text = run(&[(
        "KUBECONFIG",
        &home.kubeconfig(&echo_server(), &json!({"token": "secret"})),
    )]);
    assert!(text.contains("got <>"), "{text}");
}

#[test]
fn a_missing_file_in_the_list_and_a_proxy_for_other_hosts_are_skipped() {
    let home = Home::new();
    let config = home.kubeconfig(&format!("http://{}", echo_server()), &json!({}));
    let list = format!("{config}.missing:{config}");
    let text = run(&[
        ("KUBECONFIG", &list),
        ("HTTPS_PROXY", "socks5://127.0.0.1:0"),
        ("NO_PROXY", ",example.org,"),
    ]);
    assert!(text.contains("got <>"), "{text}");
}
