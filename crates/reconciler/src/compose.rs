//! Steps made of other steps.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use oarsman_core::object::merge_diff;
use oarsman_core::{ApiClient, BoxFuture, Client};

use serde_json::Value;

use crate::source::Source;
use crate::{Context, Error, Parent, Requeue, SubReconciler, Watches};

/// Runs steps in order until one returns an error. The soonest requeue wins.
#[must_use]
pub struct Sequence<P>(Vec<Box<dyn SubReconciler<P>>>);

impl<P> Sequence<P> {
    /// A sequence without steps.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Appends a step.
    pub fn then(mut self, step: impl SubReconciler<P>) -> Self {
        self.0.push(Box::new(step));
        self
    }
}

impl<P> Default for Sequence<P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<P> fmt::Debug for Sequence<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequence").field("steps", &self.0.len()).finish()
    }
}

impl<P: Parent> SubReconciler<P> for Sequence<P> {
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>> {
        Box::pin(async move {
            let mut requeue = Requeue::Never;
            for step in &self.0 {
                match step.reconcile(cx, parent).await {
                    Ok(own) => requeue = requeue.sooner(own),
                    Err(Error::Halt(own)) => return Err(Error::Halt(requeue.sooner(own))),
                    Err(error) => return Err(error),
                }
            }
            Ok(requeue)
        })
    }

    fn watches(&self, watches: &mut Watches) {
        for step in &self.0 {
            step.watches(watches);
        }
    }
}

type Choose = Box<dyn Fn(&Context) -> Result<Client, Error> + Send + Sync>;

/// Runs a step with another client: another service account, or another cluster. The parent's finalizers, status and
/// events still go through the client that loaded it.
pub struct WithClient<R> {
    choose: Choose,
    source: Source,
    step: R,
}

impl<R> WithClient<R> {
    /// The step's children are watched through `client` too.
    pub fn new(client: impl ApiClient, step: R) -> Self {
        let client = Client::new(client);
        Self {
            source: Source::Fixed(Arc::new(client.clone())),
            choose: Box::new(move |_| Ok(client.clone())),
            step,
        }
    }

    /// Asks `choose` in each pass, such as for a client that an earlier step has made and stashed. The step's children
    /// are not watched, so they are checked only when something else wakes the parent.
    pub fn chosen_by(choose: impl Fn(&Context) -> Result<Client, Error> + Send + Sync + 'static, step: R) -> Self {
        Self {
            choose: Box::new(choose),
            source: Source::Chosen,
            step,
        }
    }
}

impl<R> fmt::Debug for WithClient<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithClient").finish_non_exhaustive()
    }
}

impl<P: Parent, R: SubReconciler<P>> SubReconciler<P> for WithClient<R> {
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>> {
        Box::pin(async move {
            self.step
                .reconcile(&cx.with_client(&(self.choose)(cx)?, &self.source), parent)
                .await
        })
    }

    fn watches(&self, watches: &mut Watches) {
        let mut inner = Watches::default();
        self.step.watches(&mut inner);
        for mut watch in inner.0 {
            if watch.source.is(&Source::Parents) {
                watch.source = self.source.clone();
            }
            if !matches!(watch.source, Source::Chosen) {
                watches.0.push(watch);
            }
        }
    }
}

/// Runs a step on a narrower, duck-typed view `V` of the parent. What the step changes is carried back, and what the
/// view lacks is kept.
#[derive(Debug)]
pub struct CastParent<V, R> {
    step: R,
    view: PhantomData<fn(V)>,
}

impl<V, R: SubReconciler<V>> CastParent<V, R> {
    /// `V` must be able to read the parent's JSON.
    pub fn new(step: R) -> Self {
        Self {
            step,
            view: PhantomData,
        }
    }
}

impl<P: Parent, V: Parent, R: SubReconciler<V>> SubReconciler<P> for CastParent<V, R> {
    fn reconcile<'a>(&'a self, cx: &'a Context, parent: &'a mut P) -> BoxFuture<'a, Result<Requeue, Error>> {
        Box::pin(async move {
            let mut view: V = serde_json::from_value(serde_json::to_value(&*parent)?)?;
            let before = serde_json::to_value(&view)?;
            let result = self.step.reconcile(cx, &mut view).await;
            let whole = serde_json::to_value(&*parent)?;
            cx.refresh(
                parent,
                &merge_diff(&whole, &carried(&whole, &before, &serde_json::to_value(&view)?)),
            )?;
            result
        })
    }

    fn watches(&self, watches: &mut Watches) {
        self.step.watches(watches);
    }
}

/// `whole`, changed as its view changed from `before` to `after`. List items keep the fields that the view lacks.
fn carried(whole: &Value, before: &Value, after: &Value) -> Value {
    match (whole, before, after) {
        _ if before == after => whole.clone(),
        (Value::Object(fields), Value::Object(_), Value::Object(new)) => {
            let names = fields.keys().chain(new.keys());
            names
                .map(|name| (name.clone(), carried(&whole[name], &before[name], &after[name])))
                .collect()
        }
        (Value::Array(_), Value::Array(old), Value::Array(new)) => {
            let item = |(item, origin): (&Value, Option<usize>)| {
                origin.map_or_else(|| item.clone(), |from| carried(&whole[from], &old[from], item))
            };
            new.iter().zip(origins(old, new)).map(item).collect()
        }
        _ => after.clone(),
    }
}

/// Which of `old`, if any, each of `new` was. None is used twice, and the surest matches are made first.
fn origins(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    let tests: [fn(&Value, &Value) -> bool; 3] = [
        |a, b| a == b,
        |a, b| a["name"] == b["name"] && a["type"] == b["type"],
        |a, b| a["name"] == b["name"] && a["name"].is_string(),
    ];
    let mut free = Vec::from_iter(0..old.len());
    let mut origins = vec![None; new.len()];
    for same in tests {
        for (at, (item, origin)) in new
            .iter()
            .zip(&mut origins)
            .enumerate()
            .filter(|(_, (_, origin))| origin.is_none())
        {
            // An edited item with neither name nor type is known only by its place, in a list of the same length.
            let known = |from| {
                *item == old[from]
                    || !item["name"].is_null()
                    || !item["type"].is_null()
                    || from == at && old.len() == new.len()
            };
            *origin = free
                .iter()
                .copied()
                .filter(|from| same(&old[*from], item) && known(*from))
                .min_by_key(|from| *from != at);
            free.retain(|from| Some(*from) != *origin);
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_changed_list_item_keeps_what_the_view_lacks() {
        let whole = json!([{"type": "A", "on": 0, "why": "a"}, {"type": "B", "on": 0, "why": "b"}]);
        let before = json!([{"type": "A", "on": 0}, {"type": "B", "on": 0}]);
        let after = json!([{"type": "B", "on": 1}]);
        assert_eq!(
            super::carried(&whole, &before, &after),
            json!([{"type": "B", "on": 1, "why": "b"}])
        );
    }

    #[test]
    fn a_new_item_inherits_nothing() {
        let whole = json!([{"type": "disk", "name": "a", "id": 1}]);
        let before = json!([{"type": "disk", "name": "a"}]);
        let new = json!({"type": "disk", "name": "b"});
        assert_eq!(
            super::carried(&whole, &before, &json!([before[0], new])),
            json!([whole[0], new])
        );
        assert_eq!(super::carried(&whole, &before, &json!([new])), json!([new]));
    }

    #[test]
    fn items_of_one_type_keep_their_own_hidden_fields() {
        let disks = |on, ids: [Option<u8>; 2]| {
            let mut disks = json!([{"type": "disk", "name": "a", "on": on}, {"type": "disk", "name": "b", "on": 0}]);
            for (position, id) in ids.into_iter().enumerate() {
                if let Some(id) = id {
                    disks[position]["id"] = id.into();
                }
            }
            disks
        };
        let hidden = [None; 2];
        let ids = [Some(1), Some(2)];
        assert_eq!(
            super::carried(&disks(0, ids), &disks(0, hidden), &disks(1, hidden)),
            disks(1, ids)
        );
    }
}
