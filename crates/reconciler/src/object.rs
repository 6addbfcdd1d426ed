//! The types that can be reconciled.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A resource, or a narrower view of one. Implemented for every type that qualifies.
pub trait Parent: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Parent for T {}

/// A k8s-openapi type, or one made with kube's `CustomResource` derive. Implemented for every type that qualifies.
pub trait Object: Parent + kube_core::Resource<DynamicType = ()> {}

impl<T: Parent + kube_core::Resource<DynamicType = ()>> Object for T {}
