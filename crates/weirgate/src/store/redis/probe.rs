//! Tests a new connection with a real decision.
//!
//! That shows whether the server takes writes (a full or read-only one still answers reads), whether it can run the
//! script, whether its reply can be read, and whether keys that must share a script call can.

use redis::{Cmd, RedisError, Value};
use weirgate_core::{Algorithm, Counter, Label, Limit, MAX_COUNT, Micros, Period, Rate, SECOND};

use super::{
    batch::Batch,
    fault::{Fault, has_code},
    keys::Keys,
    script::CommonArgs,
};
use crate::store::forced::forced;

pub(super) struct Probe {
    batch: Batch,
    in_cluster: bool,
}

impl Probe {
    /// It charges two counters. They have different hash tags wherever other calls may, so that a server which cannot
    /// take that answers `CROSSSLOT` now.
    pub fn new(args: CommonArgs, keys: &Keys, tag: u16, in_cluster: bool) -> (Self, Cmd) {
        let other_tag = if in_cluster && keys.group(tag) != keys.group(!tag) { tag } else { !tag };
        let limit = Limit::new(Algorithm::TokenBucket, Rate::new(MAX_COUNT, Period::fixed(SECOND)));
        let charge = |tag: u16, number| (Counter::new(u128::from(tag) << 112 | number, limit, &Label::DEFAULT), 1);
        let plan = forced([charge(tag, 0), charge(other_tag, 1)]);
        let mut batch = Batch::new(CommonArgs { with_source: true, ..args }, 1);
        batch.add(&plan, Micros::MAX);
        let command = batch.command(&keys.within("probe:"));
        (Self { batch, in_cluster }, command)
    }

    pub fn check(&self, reply: Value) -> Result<(), Fault> {
        let unusable = |cause: &str| Fault::permanent(format!("it does not run scripts as Redis does: {cause}"));
        let values = match reply {
            Value::Array(values) => values,
            Value::ServerError(error) => return self.check_error(error.into()),
            _ => return Err(unusable("the reply is not an array")),
        };
        self.batch.replay(&values).map(drop).map_err(unusable)
    }

    fn check_error(&self, error: RedisError) -> Result<(), Fault> {
        if self.in_cluster && (error.redirect_node().is_some() || has_code(&error, "TRYAGAIN")) {
            Ok(())
        } else if self.in_cluster && has_code(&error, "CROSSSLOT") {
            Err(Fault::permanent(
                "it does not place keys by their first hash tag: take the braces out of `store_prefix`",
            ))
        } else {
            Err(error.into())
        }
    }
}
