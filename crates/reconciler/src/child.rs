//! Steps that keep children.

use oarsman_core::BoxFuture;

use crate::members::{Matching, Members, Updates};
use crate::source::Source;
use crate::{Context, Error, Object, Parent, Requeue, SubReconciler, Watches};

/// The code of a [`ChildReconciler`]. None of it is called while the parent terminates.
pub trait Child<P>: Send + Sync + 'static {
    /// The kind of child.
    type Object: Object;

    /// The child as it should be, or `None` for no child. Without a namespace it goes into the parent's.
    fn desired_child(
        &self,
        cx: &Context,
        parent: &P,
    ) -> impl Future<Output = Result<Option<Self::Object>, Error>> + Send;

    /// Lets the `desired` child see the `actual` one, if there is one, such as to keep a generated password.
    fn revise(&self, _cx: &Context, _parent: &P, _desired: &mut Self::Object, _actual: &Self::Object) {}

    /// Shows the child on the parent's status, once the step has succeeded.
    fn reflect(&self, _cx: &Context, _parent: &mut P, _child: Option<&Self::Object>) {}

    /// Called instead when the child could not be read or written, so that status need not keep saying that all is well.
    fn reflect_failure(&self, _cx: &Context, _parent: &mut P, _error: &Error) {}
}

/// The code of a [`ChildSetReconciler`]. While the parent terminates, all children are deleted and none of it is called.
pub trait ChildSet<P>: Send + Sync + 'static {
    /// The kind of child.
    type Object: Object;

    /// The children as they should be.
    fn desired_children(
        &self,
        cx: &Context,
        parent: &P,
    ) -> impl Future<Output = Result<Vec<Self::Object>, Error>> + Send;

    /// What matches a desired child with an actual one, such as a label's value.
    fn id(&self, child: &Self::Object) -> String;

    /// Lets a `desired` child see the `actual` one of its id, if there is one, such as to keep a generated password.
    fn revise(&self, _cx: &Context, _parent: &P, _desired: &mut Self::Object, _actual: &Self::Object) {}

    /// Shows the children on the parent's status, once the step has succeeded.
    fn reflect(&self, _cx: &Context, _parent: &mut P, _children: &[Self::Object]) {}

    /// Called instead when the children could not be read or written, so that status need not keep saying that all is well.
    fn reflect_failure(&self, _cx: &Context, _parent: &mut P, _error: &Error) {}
}

macro_rules! reconciler {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        #[must_use]
        pub struct $name<S, C> {
            code: S,
            members: Members<C>,
        }

        impl<S, C: Object> $name<S, C> {
            /// `role` is a label value that tells this step's children from those of the parent's other steps. It is
            /// stored on them, so it must never change.
            pub fn new(role: impl Into<String>, code: S) -> Self {
                Self { code, members: Members::new(role.into()) }
            }

            /// Cleans up by a finalizer on the parent instead of an owner reference, so that children can live in
            /// another namespace or cluster. No other step may use the same `finalizer`.
            pub fn with_finalizer(mut self, finalizer: impl Into<String>) -> Self {
                self.members.finalizer = Some(finalizer.into());
                self
            }

            /// Keeps children in this namespace alone. With a finalizer they are otherwise sought in all.
            pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
                self.members.namespace = Some(namespace.into());
                self
            }

            /// Says what happens to a child that differs from the desired one. The default is [`Updates::Patch`].
            pub fn updates(mut self, updates: Updates) -> Self {
                self.members.updates = updates;
                self
            }

            /// Takes over an object that has a desired child's name, unless it is another owner's. It needs `get`.
            pub fn adopting(mut self) -> Self {
                self.members.adopts = true;
                self
            }

            /// Leaves the children alone while the terminating parent still has `finalizer`, so that the step behind that
            /// can use them. A deletion with `--cascade=foreground` removes owned children even so.
            pub fn outliving(mut self, finalizer: impl Into<String>) -> Self {
                self.members.outlives = Some(finalizer.into());
                self
            }
        }
    };
}

reconciler! {
    /// Creates, updates or deletes one child to match [`Child::desired_child`], and removes duplicates.
    ChildReconciler
}

reconciler! {
    /// Creates, updates and deletes children to match [`ChildSet::desired_children`].
    ChildSetReconciler
}

impl<P: Parent, S: Child<P, Object = C>, C: Object> SubReconciler<P> for ChildReconciler<S, C> {
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>> {
        Box::pin(async move {
            if cx.is_terminating() {
                return self.members.finalize(cx, parent).await;
            }
            let desired = Vec::from_iter(self.code.desired_child(cx, parent).await?);
            let matching = Matching {
                id: &|_| String::new(),
                revise: &|parent, desired, actual| self.code.revise(cx, parent, desired, actual),
            };
            let result = self.members.converge(cx, parent, desired, &matching).await;
            let kept = result.inspect_err(|error| self.code.reflect_failure(cx, parent, error))?;
            // The status keeps what it last showed of a child that has run and gone.
            if !kept.some_have_run_and_gone {
                self.code.reflect(cx, parent, kept.children.first());
            }
            Ok(kept.requeue)
        })
    }

    fn watches(&self, watches: &mut Watches) {
        watches.0.push(self.members.watch(Source::Parents));
    }
}

impl<P: Parent, S: ChildSet<P, Object = C>, C: Object> SubReconciler<P> for ChildSetReconciler<S, C> {
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>> {
        Box::pin(async move {
            if cx.is_terminating() {
                return self.members.finalize(cx, parent).await;
            }
            let desired = self.code.desired_children(cx, parent).await?;
            let matching = Matching {
                id: &|child| self.code.id(child),
                revise: &|parent, desired, actual| self.code.revise(cx, parent, desired, actual),
            };
            let result = self.members.converge(cx, parent, desired, &matching).await;
            let kept = result.inspect_err(|error| self.code.reflect_failure(cx, parent, error))?;
            self.code.reflect(cx, parent, &kept.children);
            Ok(kept.requeue)
        })
    }

    fn watches(&self, watches: &mut Watches) {
        watches.0.push(self.members.watch(Source::Parents));
    }
}
