//! What every planner is given, and what it returns.

mod builder;
mod claims;
pub mod config;
pub mod drift;
mod facts;
mod kept;
mod live;
mod memory;
mod observed;
mod obstacle;
pub mod ownership;
pub mod pods;
mod poll;
mod rank;
pub mod record;
mod report;
mod symptom;
mod wait;
mod write;

pub use builder::{Ask, DesiredObject, Plan, PlanBuilder, Pointing, UnitStatus, WriteState};
pub use facts::{Author, FEATURES_LIFE, Facts, Features, Permits, Probe, Question, Reading};
pub use kept::KeptValues;
pub use live::Live;
pub use memory::{Carried, Memory, Prescale};
pub use observed::{Invalid, Look, Observed, PodFilter, Verb};
pub use obstacle::Obstacle;
pub use poll::Poll;
pub use rank::{Rank, rank};
pub use report::{Converged, MESSAGE_LIMIT, Remaining, Report, StackReport, State};
pub use symptom::Symptom;
pub use wait::{
    Behind, JobAdvice, MirrorGap, Rollout, Takeover, TakeoverRefusal, UnreadableRecord, Wait,
};
pub use write::{Action, Dependents, Notice, ValuesToGenerate, Write};
