//! Turns a token file or an exec plugin into a fixed credential for kube, and says when to do that again.
//!
//! Left to itself, kube runs a plugin twice for each client and once for each request in a token's last minute, and
//! quotes its output in errors. Nothing that a plugin prints is ever shown here, unless it is talking to a terminal.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use oarsman_core::Clock;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;
use tokio::time::timeout;

use crate::ConnectError;

/// Files are read again this often, since their credentials are replaced without notice.
const REREAD_FILES: Duration = Duration::from_secs(60);
const LEAST_FILE_GAP: Duration = Duration::from_secs(2);
const LEAST_PLUGIN_GAP: Duration = Duration::from_secs(10);
const PLUGIN_DEADLINE: Duration = Duration::from_secs(60);
/// A plugin's credential is renewed after this part of its life.
const RENEW_AT: f64 = 0.8;

/// When a credential is loaded again.
#[derive(Clone, Copy)]
pub(crate) struct Renewal {
    /// `None` if only a refusal calls for it.
    pub due_after: Option<Duration>,
    /// Not sooner than this, however often the server refuses.
    pub least_gap: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// Someone may be there to answer a plugin's questions.
    Start,
    Renewal,
}

#[derive(Deserialize)]
struct PluginOutput {
    status: PluginCredential,
}

/// What a plugin leaves out is empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PluginCredential {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<jiff::Timestamp>,
}

/// Leaves `user` with no token file and no plugin, and with what they gave in their place.
pub(crate) async fn resolve(user: &mut AuthInfo, occasion: Occasion) -> Result<Renewal, ConnectError> {
    let mut renewal = Renewal {
        due_after: Some(REREAD_FILES),
        least_gap: LEAST_FILE_GAP,
    };
    user.token.take_if(|token| token.expose_secret().is_empty());
    if let Some(path) = user.token_file.take().filter(|path| !path.is_empty()) {
        match std::fs::read_to_string(&path) {
            Ok(token) if !token.trim().is_empty() => user.token = Some(token.into()),
            _ if user.token.is_some() => {}
            Ok(_) => return Err(ConnectError::unusable(&format!("the token file {path}"), "it is empty")),
            Err(error) => return Err(ConnectError::because(&format!("the token file {path}"), &error)),
        }
    }
    if let Some(plugin) = user.exec.take()
        && user.token.is_none()
        && user.username.is_none()
        && user.client_certificate.is_none()
        && user.client_certificate_data.is_none()
    {
        let credential = run_plugin(&plugin, occasion).await.map_err(|cause| {
            let command = plugin.command.as_deref().unwrap_or_default();
            ConnectError::unusable(&format!("the credential plugin {command}"), cause)
        })?;
        renewal = Renewal {
            due_after: credential.time_until_renewal(),
            least_gap: LEAST_PLUGIN_GAP,
        };
        credential.store_in(user);
    }
    if let Some(token) = &mut user.token {
        *token = token.expose_secret().trim().into();
        if HeaderValue::from_str(token.expose_secret()).is_err() {
            return Err(ConnectError::unusable(
                "the token",
                "it has a line break or another control character",
            ));
        }
    }
    Ok(renewal)
}

async fn run_plugin(plugin: &ExecConfig, occasion: Occasion) -> Result<PluginCredential, String> {
    let interactive = occasion == Occasion::Start
        && plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut command = plugin_command(plugin, interactive);
    let child = command
        .spawn()
        .map_err(|error| format!("it cannot be started: {error}"))?;
    let deadline = if interactive { Duration::MAX } else { PLUGIN_DEADLINE };
    let output = timeout(deadline, child.wait_with_output()).await;
    let output = output.map_err(|_| format!("it gave no answer in {}s", deadline.as_secs()))?;
    let output = output.map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(format!("it ended with {}; run it by hand to see why", output.status));
    }
    let parsed = serde_saphyr::from_slice::<PluginOutput>(&output.stdout)
        .ok()
        .map(|output| output.status);
    parsed
        .filter(|credential| !credential.token.is_empty() || !credential.client_key_data.is_empty())
        .ok_or_else(|| "it printed no ExecCredential with a token or a certificate".into())
}

fn plugin_command(plugin: &ExecConfig, interactive: bool) -> Command {
    let mut command = Command::new(plugin.command.as_deref().unwrap_or_default());
    command.args(plugin.args.iter().flatten());
    for variable in plugin.env.iter().flatten() {
        if let (Some(name), Some(value)) = (variable.get("name"), variable.get("value")) {
            command.env(name, value);
        }
    }
    let mut spec = json!({"interactive": interactive});
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let terminal = || if interactive { Stdio::inherit() } else { Stdio::null() };
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    command
        .stdin(terminal())
        .stderr(terminal())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

impl PluginCredential {
    fn time_until_renewal(&self) -> Option<Duration> {
        let expiry = std::time::SystemTime::from(self.expiration_timestamp?);
        Some(
            expiry
                .duration_since(Clock::system().now().into())
                .unwrap_or_default()
                .mul_f64(RENEW_AT),
        )
    }

    fn store_in(self, user: &mut AuthInfo) {
        if !self.token.is_empty() {
            user.token = Some(self.token.into());
        }
        if !self.client_key_data.is_empty() {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(self.client_certificate_data));
            user.client_key_data = Some(BASE64_STANDARD.encode(self.client_key_data).into());
        }
    }
}
