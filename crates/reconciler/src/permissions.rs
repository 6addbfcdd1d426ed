//! What a reconciler needs to be allowed, derived from its parent, its children and what it reads.

use oarsman_core::ResourceType;
use oarsman_core::controller::Permission;

use crate::source::Source;
use crate::status::Keeps;
use crate::{Object, ParentReconciler, Watches};

/// What a step does through [`Context::client`](crate::Context::client), or through another client, is not known here.
pub(crate) fn of<P: Object>(reconciler: &ParentReconciler<P>) -> Vec<Permission> {
    let parent = ResourceType::of::<P>();
    let mut permissions = vec![
        Permission::on(parent.clone(), &["get", "list", "watch", "patch"]),
        Permission::on(parent.clone(), &["update"])
            .part("finalizers")
            .because("Admission asks for this before a child may block its parent's deletion."),
        Permission::on(ResourceType::EVENT, &["create", "patch"]),
    ];
    if reconciler.keeps != Keeps::Nothing {
        permissions.push(Permission::on(parent, &["patch"]).part("status"));
    }
    let mut watches = Watches::default();
    reconciler.step.watches(&mut watches);
    let own_children = watches.0.into_iter().filter(|watch| watch.source.is(&Source::Parents));
    let children = own_children.map(|watch| Permission::to_manage(watch.resource));
    let reads = reconciler
        .reads
        .iter()
        .map(|reads| Permission::on(reads.resource().clone(), &["get", "list", "watch"]));
    for permission in children.chain(reads) {
        if !permissions.contains(&permission) {
            permissions.push(permission);
        }
    }
    permissions
}
