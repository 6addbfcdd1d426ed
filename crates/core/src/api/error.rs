//! Why a request failed, and whether it may have taken effect.

use std::fmt;

use serde::Deserialize;
use serde_json::json;

use super::error_class::ErrorClass;
use crate::object::protobuf::{Malformed, Message, message};

const UNSERVED_PATH: &str = "UnservedPath";

/// A failed request. A write took no effect unless [`may_have_applied`](Self::may_have_applied) says so.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    /// 404.
    #[error("{0}")]
    NotFound(Status),
    /// 409: a `resourceVersion` or UID precondition did not hold.
    #[error("{0}")]
    Conflict(Status),
    /// 409: the name is taken.
    #[error("{0}")]
    AlreadyExists(Status),
    /// 401: the credential was refused.
    #[error("{0}")]
    Unauthorized(Status),
    /// 403: RBAC, quota or admission said no.
    #[error("{0}")]
    Forbidden(Status),
    /// 422.
    #[error("{0}")]
    Invalid(Status),
    /// 410: the `resourceVersion` or continue token is too old.
    #[error("{0}")]
    Expired(Status),
    /// 429.
    #[error("{0}")]
    Throttled(Status),
    /// Any other 4xx, a webhook's denial with a code of its own, or an object that is too large for the server's storage.
    #[error("{0}")]
    Refused(Status),
    /// A 5xx, or no reply at all (code 0).
    #[error("{0}")]
    OutcomeUnknown(Status),
    /// No connection could be made, so nothing was sent.
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    /// Not sent, because the sender is stopping or no longer leads.
    #[error("not sent: this controller is stopping or no longer leads")]
    Fenced,
    /// The request succeeded, but its reply or the object in hand is not of the expected form.
    #[error("cannot decode the object: {0}")]
    Undecodable(String),
    /// Not sent, because no HTTP request can express it, as when the object has no name.
    #[error("{0}")]
    Unsendable(String),
}

/// The server's account of a failure.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The HTTP status code, or 0 if there was no reply.
    pub code: u16,
    /// Such as `AlreadyExists`.
    pub reason: String,
    /// For people. Only its first line is displayed, since later lines can quote a pod's spec.
    pub message: String,
    /// Of the object that it is about, if it says. Admission may have changed the one that was sent.
    pub name: Box<str>,
    /// The fields at fault, if any.
    pub causes: Vec<Cause>,
}

/// One entry of a [`Status`]'s causes.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// Such as `FieldValueInvalid` or `NamespaceTerminating`.
    pub reason: String,
    /// Such as `spec.replicas`.
    pub field: String,
    /// For people.
    pub message: String,
}

impl ApiError {
    /// The error that a server would send with this code, reason and message.
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Status::new(code, reason, message).into()
    }

    /// A request that was sent and got no reply.
    pub fn no_reply(message: impl Into<String>) -> Self {
        Self::new(0, "", message)
    }

    /// The server's account, if the request got that far.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::NotFound(status)
            | Self::Conflict(status)
            | Self::AlreadyExists(status)
            | Self::Unauthorized(status)
            | Self::Forbidden(status)
            | Self::Invalid(status)
            | Self::Expired(status)
            | Self::Throttled(status)
            | Self::Refused(status)
            | Self::OutcomeUnknown(status) => Some(status),
            Self::Unreachable(_) | Self::Fenced | Self::Undecodable(_) | Self::Unsendable(_) => None,
        }
    }

    /// Whether a write that failed this way may have been stored all the same.
    pub fn may_have_applied(&self) -> bool {
        match self {
            // A webhook is called before anything is stored.
            Self::OutcomeUnknown(status) => !status.message.contains("failed calling webhook"),
            other => matches!(other, Self::Undecodable(_)),
        }
    }

    /// What the failure means for whoever sent the request.
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::Conflict(_) | Self::NotFound(_) => ErrorClass::Stale,
            Self::AlreadyExists(_) => ErrorClass::NameTaken,
            Self::Throttled(_) => ErrorClass::Throttled,
            Self::Fenced => ErrorClass::Stopping,
            Self::Unreachable(_) | Self::Unauthorized(_) => ErrorClass::Outage,
            Self::OutcomeUnknown(status) if status.is_server_timeout() => ErrorClass::TimedOut,
            Self::OutcomeUnknown(status) if status.is_outage() => ErrorClass::Outage,
            Self::Forbidden(status) if status.is_namespace_terminating() => ErrorClass::NamespaceTerminating,
            Self::Forbidden(status) if status.is_quota() => ErrorClass::Quota,
            _ => ErrorClass::Refused,
        }
    }

    /// Whether the fault lies with the way to the server or with our credential, and says nothing about the request.
    pub fn is_outage(&self) -> bool {
        matches!(
            self.class(),
            ErrorClass::Outage | ErrorClass::TimedOut | ErrorClass::Stopping
        )
    }

    /// Whether the request failed only after a wait: for a reply, or on the server's side for a webhook.
    pub fn ran_out_of_time(&self) -> bool {
        let Self::OutcomeUnknown(status) = self else {
            return false;
        };
        let signs = [
            "deadline exceeded",
            "Client.Timeout",
            "i/o timeout",
            "handshake timeout",
            "sent nothing for",
        ];
        status.code == 504 || status.is_server_timeout() || signs.iter().any(|sign| status.message.contains(sign))
    }

    /// Whether the reply was a bare 404: from a proxy, or from a server that does not have the resource at all.
    pub fn is_unserved_path(&self) -> bool {
        self.status().is_some_and(|status| status.reason == UNSERVED_PATH)
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        match status.code {
            403 => Self::Forbidden(status),
            422 => Self::Invalid(status),
            // A webhook chooses its own code, which must not pass for an outage, an overload or a missing object.
            _ if status.is_webhook_denial() => Self::Refused(status),
            401 => Self::Unauthorized(status),
            404 => Self::NotFound(status),
            409 if status.reason == "AlreadyExists" => Self::AlreadyExists(status),
            409 => Self::Conflict(status),
            410 => Self::Expired(status),
            429 => Self::Throttled(status),
            408 => Self::OutcomeUnknown(status),
            300..=499 => Self::Refused(status),
            _ if status.is_too_large() => Self::Refused(status),
            _ => Self::OutcomeUnknown(status),
        }
    }
}

impl From<serde_json::Error> for ApiError {
    /// Leaves out the value that serde quotes, which may be a credential.
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        Self::Undecodable(match text.rsplit_once(", expected ") {
            Some((found, expected)) => {
                format!(
                    "{}, expected {expected}",
                    found.split(['"', '`']).next().unwrap_or_default().trim_end()
                )
            }
            None => text,
        })
    }
}

impl From<Malformed> for ApiError {
    fn from(error: Malformed) -> Self {
        Self::Undecodable(error.to_string())
    }
}

// Only reads ask for protobuf, and they need no causes.
message!(Status { 3 message, 4 reason, 6 code });

impl Status {
    /// A status without causes.
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self {
            code,
            reason: reason.to_owned(),
            message: message.into(),
            ..Self::default()
        }
    }

    /// Reads the body of a failed reply, in protobuf or as [`from_json`](Self::from_json) does.
    pub fn from_reply(code: u16, body: &[u8]) -> Self {
        let status = Message::unwrap_object(body).and_then(|message| message.ok()?.read::<Self>().ok());
        status
            .filter(|status| status.code > 0)
            .unwrap_or_else(|| Self::from_json(code, body))
    }

    /// Reads a `Status` object. Any other body, such as a load balancer's error page, gives a status with `code`,
    /// or with 502 in place of 404.
    pub fn from_json(code: u16, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Wire {
            code: u16,
            #[serde(default)]
            reason: String,
            message: String,
            details: Option<Details>,
        }
        #[derive(Default, Deserialize)]
        struct Details {
            name: Option<Box<str>>,
            causes: Option<Vec<Cause>>,
        }
        let Ok(Wire {
            code,
            reason,
            message,
            details,
        }) = serde_json::from_slice(body)
        else {
            return Self::from_other_body(code, body);
        };
        let Details { name, causes } = details.unwrap_or_default();
        Self {
            code,
            reason,
            message,
            name: name.unwrap_or_default(),
            causes: causes.unwrap_or_default(),
        }
    }

    fn from_other_body(code: u16, body: &[u8]) -> Self {
        let start: String = String::from_utf8_lossy(body).trim().chars().take(200).collect();
        let message = format!("HTTP {code}: {start}");
        // A proxy's 404 is no proof that an object is gone.
        if code == 404 {
            Self::new(502, UNSERVED_PATH, message)
        } else {
            Self::new(code, "", message)
        }
    }

    fn is_webhook_denial(&self) -> bool {
        self.message.starts_with("admission webhook ")
    }

    /// Most often admission webhooks have used up the request's time.
    fn is_server_timeout(&self) -> bool {
        self.message.starts_with("Timeout: request did not complete")
    }

    fn is_outage(&self) -> bool {
        matches!(self.code, 0 | 502..=504) || self.message.starts_with("etcdserver:")
    }

    fn is_quota(&self) -> bool {
        self.message.contains("exceeded quota") || self.message.contains("status unknown for quota")
    }

    fn is_namespace_terminating(&self) -> bool {
        self.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    }

    /// Whether etcd, or the server's client for it, refused the object for its size. Both come as a 500.
    fn is_too_large(&self) -> bool {
        self.message.starts_with("etcdserver: request is too large")
            || self.message.starts_with("rpc error: code = ResourceExhausted")
                && self.message.contains("larger than max")
    }

    /// The `Status` object that a server would send.
    pub fn to_json(&self) -> String {
        let Self {
            code,
            reason,
            message,
            name,
            causes,
        } = self;
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure",
            "code": code, "reason": reason, "message": message, "details": {"name": name, "causes": causes}})
        .to_string()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message.lines().next().unwrap_or(&self.reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXPIRED: &[u8] = b"k8s\0\x0a\x0c\x0a\x02v1\x12\x06Status\x12\x11\x1a\x03ol\xff\x22\x07Expired\x30\x9a\x03";

    #[test]
    fn a_webhooks_denial_is_a_refusal_whatever_its_code() {
        for code in [400, 401, 404, 409, 429, 500, 503] {
            let denial = ApiError::new(code, "", r#"admission webhook "policy" denied the request: no"#);
            assert_eq!(
                (denial.class(), denial.may_have_applied()),
                (ErrorClass::Refused, false),
                "{code}"
            );
        }
        assert_eq!(
            ApiError::new(503, "", "the server is shutting down").class(),
            ErrorClass::Outage
        );
    }

    #[test]
    fn a_status_is_read_from_either_encoding() {
        let expected = Status::new(410, "Expired", "ol\u{fffd}");
        assert_eq!(Status::from_reply(500, EXPIRED), expected);
        assert_eq!(Status::from_reply(500, expected.to_json().as_bytes()), expected);
    }

    #[test]
    fn a_status_that_is_cut_short_keeps_the_code_of_its_reply() {
        for length in 0..EXPIRED.len() {
            assert_eq!(Status::from_reply(500, &EXPIRED[..length]).code, 500);
        }
    }
}
