//! Admin actions fail in an outage: a change would reach this node alone and then be lost, and this node's own counts
//! would mislead an operator.

use std::sync::Arc;

use weirgate_core::{Outcome, Plan};

use crate::{
    Error, Reply,
    store::{Store, StoreError},
};

pub(super) fn require_store(store: &dyn Store) -> Result<(), Error> {
    store
        .status()
        .outage
        .map_or(Ok(()), |cause| Err(StoreError(format!("the store cannot be reached: {cause}")).into()))
}

/// Applies a plan, and fails unless the store itself answered.
pub(super) fn apply_without_fallback(store: &Arc<dyn Store>, plan: &Plan) -> Reply<Result<Outcome, Error>> {
    if plan.counters().is_empty() {
        return Reply::now(Ok(weirgate_core::decide(plan, &[], store.now())));
    }
    let store = store.clone();
    store.apply(plan).map(move |outcome| match outcome? {
        Outcome { outage: true, .. } => {
            require_store(&*store).and(Err(StoreError("the store did not answer".into()).into()))
        }
        outcome => Ok(outcome),
    })
}
