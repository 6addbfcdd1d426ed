//! Finalizer-aware reconcilers for operators, on any typed resource.
//!
//! A [`ParentReconciler`] loads a resource, runs a [`SubReconciler`] on it and writes its status. Learn
//! [`SyncReconciler`] and [`ChildReconciler`] next, and combine them with a [`Sequence`].
//!
//! ```
//! use k8s_openapi::api::core::v1::{ConfigMap, Secret};
//! use oarsman_backend_fake::FakeServer;
//! use oarsman_core::{Client, ObjectKey, ResourceType};
//! use oarsman_reconciler::{Child, ChildReconciler, Context, Error, ParentReconciler};
//! use serde_json::json;
//!
//! /// Keeps a Secret in the namespace `vault` for each ConfigMap.
//! struct Copy;
//!
//! impl Child<ConfigMap> for Copy {
//!     type Object = Secret;
//!
//!     async fn desired_child(&self, _: &Context, parent: &ConfigMap) -> Result<Option<Secret>, Error> {
//!         let mut secret = Secret::default();
//!         secret.metadata.namespace = Some("vault".into());
//!         secret.metadata.name = parent.metadata.name.clone();
//!         Ok(Some(secret))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! server.create(&ResourceType::of::<ConfigMap>(), json!({"metadata": {"namespace": "app", "name": "a"}})).unwrap();
//!
//! let operator = ParentReconciler::new("copy", ChildReconciler::new("copy", Copy).with_finalizer("example.com/copy"));
//! // A program would add it to an `oarsman_core::Manager` instead.
//! operator.reconcile(&Client::new(server.clone()), server.clock(), &ObjectKey::new("app", "a")).await.unwrap();
//! assert_eq!(server.list(&ResourceType::of::<Secret>()).len(), 1);
//! # }
//! ```

mod caches;
mod child;
mod compose;
mod conditions;
mod context;
mod controller;
mod drift;
mod finalizer;
mod members;
mod object;
mod parent;
mod permissions;
mod references;
mod result;
mod source;
mod status;
mod step;
mod sync;

pub use caches::PARENT_UID_LABEL;
pub use child::{Child, ChildReconciler, ChildSet, ChildSetReconciler};
pub use compose::{CastParent, Sequence, WithClient};
pub use context::Context;
pub use finalizer::{WithFinalizer, add_parent_finalizer, clear_parent_finalizer};
pub use members::{ROLE_LABEL, Updates};
pub use object::{Object, Parent};
pub use parent::ParentReconciler;
pub use references::Reads;
pub use result::{Error, Requeue};
pub use step::{SubReconciler, Watches};
pub use sync::{SyncReconciler, SyncStep};
