//! A worked example: an operator whose `Notice` owns a ConfigMap in another namespace.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::CustomResource;
use oarsman_reconciler::{Child, ChildReconciler, Context, Error, ParentReconciler};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Notice",
    namespaced,
    status = "NoticeStatus"
)]
pub struct NoticeSpec {
    /// The namespace in which to post it.
    pub board: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NoticeStatus {
    pub observed_generation: Option<i64>,
    pub posted_as: Option<String>,
}

struct Posting;

impl Child<Notice> for Posting {
    type Object = ConfigMap;

    async fn desired_child(&self, _: &Context, notice: &Notice) -> Result<Option<ConfigMap>, Error> {
        let mut map = ConfigMap {
            data: Some([("text".into(), notice.spec.text.clone())].into()),
            ..ConfigMap::default()
        };
        map.metadata.namespace = Some(notice.spec.board.clone());
        map.metadata.generate_name = Some("notice-".into());
        Ok(Some(map))
    }

    fn reflect(&self, _: &Context, notice: &mut Notice, map: Option<&ConfigMap>) {
        notice.status.get_or_insert_default().posted_as = map.and_then(|map| map.metadata.name.clone());
    }
}

/// An owner reference cannot cross namespaces, so a finalizer does the cleaning up.
pub fn operator() -> ParentReconciler<Notice> {
    ParentReconciler::new(
        "notice",
        ChildReconciler::new("posting", Posting).with_finalizer("example.com/posting"),
    )
}
