//! A graph that is ready to launch: `CUgraphExec`.
//!
//! Its launches run one after another, whatever their streams. A replaced plan is kept until the
//! launches that use it are done, since they need its memory and user objects.

use std::sync::Arc;

use parking_lot::Mutex;
use rouge_engine::{Task, Throttle, Work};

use super::capture;
use super::memory::{self, Effect};
use super::model::{Graph, Node, Operation};
use super::operation::NodeKind;
use super::plan::{Flaw, Plan, Refusal, Step};
use super::run::{DEVICE_LAUNCHABLE, Run, SharedPlan};
use super::update::Mismatch;
use crate::context::{Context, Generation};
use crate::cuda_variables::SWITCHES;
use crate::id::unique_id;
use crate::stream::Stream;
use crate::workers::{catch_up, engine, wait_all};
use crate::{Result, Status};

/// How far the program may get ahead of an instance's launches, in nodes: up to twice this.
const BACKLOG: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstanceFlags {
    /// A launch first frees what the last one left allocated.
    pub auto_free: bool,
    /// Kernels may launch it.
    pub device_launch: bool,
}

pub struct Instance {
    id: u64,
    generation: Generation,
    flags: InstanceFlags,
    plan: SharedPlan,
    /// Held for the whole of a launch's submission, and taken before `plan`.
    launches: Mutex<Launches>,
    /// The graph has a weak reference to this, by which it knows that it has a live instance.
    _token: Arc<()>,
}

#[derive(Default)]
struct Launches {
    effects: Vec<Effect>,
    last: Option<Arc<Task>>,
    throttle: Throttle,
}

impl Instance {
    pub fn new(
        context: &Arc<Context>,
        graph: &Graph,
        flags: InstanceFlags,
    ) -> Result<Arc<Instance>, Refusal<Flaw>> {
        capture::check_thread()?;
        graph.check_stands_alone()?;
        Status::InvalidValue
            .unless(!(flags.device_launch && (flags.auto_free || graph.nodes().is_empty())))?;
        let plan = Plan::of(graph, flags.device_launch)?;
        let (mut state, token) = (graph.state.lock(), Arc::new(()));
        let cause = "a graph with memory or conditional nodes can have one instance at a time";
        Status::NotSupported
            .ensure(state.instance.strong_count() == 0 || !state.is_uncopyable(), cause)?;
        state.instance = Arc::downgrade(&token);
        let launches = Mutex::new(Launches { effects: plan.effects(), ..Launches::default() });
        let (generation, plan) = (Generation::of(context), Arc::new(Mutex::new(Arc::new(plan))));
        let instance = Arc::new(Instance {
            id: unique_id(),
            generation,
            flags,
            plan,
            launches,
            _token: token,
        });
        if flags.device_launch {
            DEVICE_LAUNCHABLE.lock().insert(instance.address(), instance.plan.clone());
        }
        Ok(instance)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn flags(&self) -> InstanceFlags {
        self.flags
    }

    /// Its handle in kernels, which is zero if they may not launch it.
    fn address(&self) -> u64 {
        if self.flags.device_launch { std::ptr::from_ref(self).addr() as u64 } else { 0 }
    }

    fn plan(&self) -> Arc<Plan> {
        self.plan.lock().clone()
    }

    /// There is nothing to send to a CPU ahead of a launch.
    pub fn upload(&self, stream: &Stream) -> Result {
        capture::enqueue(stream, |before| engine().submit(stream.id(), Work::Marker, before))
            .map(drop)
    }

    /// Appends a run of it to a stream.
    pub fn launch(&self, stream: &Stream) -> Result {
        self.generation.check()?;
        let mut launches = self.launches.lock();
        let Launches { effects, last, throttle } = &mut *launches;
        let (plan, run) = (self.plan(), Run::new(stream.context(), stream.id(), self.address()));
        let submit = |before: &[Arc<Task>]| run.start(&plan, &[before, last.as_slice()].concat());
        let task =
            memory::launch(effects, self.flags.auto_free, || capture::enqueue(stream, submit))?;
        let backlog = throttle.add(last.insert(task.clone()), plan.size, BACKLOG);
        // A signal handler may jump out of the wait.
        drop(launches);
        if SWITCHES.launch_blocking {
            wait_all(&[task])?;
            stream.context().flush_output();
            return stream.check();
        }
        catch_up(backlog.as_slice())
    }

    /// Takes all its parameters from a graph of the same shape.
    pub fn update(&self, graph: &Graph) -> Result<(), Refusal<Mismatch>> {
        let alone = Status::InvalidValue.unless(!graph.is_embedded());
        alone.map_err(|error| Refusal::new(Mismatch::Other, None, error))?;
        let new = Plan::of(graph, self.flags.device_launch);
        let new = new.map_err(|it| Refusal::new(Mismatch::Other, it.node.as_ref(), it.error))?;
        let mut launches = self.launches.lock();
        let updated = self.plan().updated(&new)?;
        launches.effects = updated.effects();
        launches.retire(std::mem::replace(&mut *self.plan.lock(), Arc::new(updated)));
        Ok(())
    }

    /// Changes the parameters of a node of the graph that it was made from.
    pub fn set_operation(&self, node: &Node, operation: Operation) -> Result {
        let mut plan = self.plan.lock();
        let step = plan.step_mut(node).ok_or(Status::InvalidValue)?;
        let operation = step.operation.with_parameters_of(operation)?;
        let new = Step::new(&step.node, Vec::new(), &operation, self.flags.device_launch);
        let status = match operation {
            Operation::Child(_) => Status::GraphExecUpdateFailure,
            _ => Status::InvalidValue,
        };
        *step = step.updated(&new.map_err(|it| it.error)?).map_err(|_| status)?;
        Ok(())
    }

    pub fn is_enabled(&self, node: &Node) -> Result<bool> {
        let enabled = self.plan().step(node).filter(|it| can_be_disabled(it)).map(|it| it.enabled);
        Ok(enabled.ok_or(Status::InvalidValue)?)
    }

    /// A node that is not enabled does nothing, and keeps its place and its parameters.
    pub fn set_enabled(&self, node: &Node, enabled: bool) -> Result {
        let mut plan = self.plan.lock();
        let step = plan.step_mut(node).filter(|it| can_be_disabled(it));
        step.ok_or(Status::InvalidValue)?.enabled = enabled;
        Ok(())
    }
}

fn can_be_disabled(step: &Step) -> bool {
    matches!(step.operation.kind(), NodeKind::Kernel | NodeKind::Copy | NodeKind::Fill)
}

impl Launches {
    /// Keeps a plan until the launches so far are done.
    fn retire(&self, plan: Arc<Plan>) {
        if let Some(last) = self.last.clone().filter(|it| !it.is_done()) {
            engine().submit(last.queue(), Work::keep_alive(plan), &[last]);
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        DEVICE_LAUNCHABLE.lock().remove(&self.address());
        self.launches.lock().retire(self.plan());
    }
}
