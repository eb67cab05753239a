//! Makes the [remarks](crate::lanes::remarks) about a strand's code.

use rouge_ir::{Binary, Block, InstData, Op, Routine, Scalar, Space, Value};

use super::emitter::Strand;
use crate::lanes::remarks::{Obstacle, Remark, Spread};

impl Strand<'_> {
    /// Remarks on the instruction that is being emitted, unless this is its slow path.
    pub fn remark(&mut self, obstacle: Obstacle) {
        if self.is_hot() {
            self.remark_at(self.current, self.b.line, obstacle);
        }
    }

    fn remark_at(&mut self, block: Block, line: u32, obstacle: Obstacle) {
        if !self.source[block].cold {
            let depth = self.depth + self.cfg.loops_around(block).count() as u32;
            self.remarks.add(Remark { line, depth, obstacle });
        }
    }

    pub fn spread(&self, address: Value, space: Space) -> Spread {
        match self.rows.affine(address) {
            _ if space == Space::Local => Spread::Local,
            Some(affine) => Spread::Stride(affine.stride.unsigned_abs()),
            None => Spread::Unknown,
        }
    }

    pub fn remark_on_routine(&mut self, routine: Routine) {
        self.remark(Obstacle::Routine(self.source.routines[routine].intrinsic.to_string()));
    }

    pub fn remark_on_arithmetic(&mut self, inst: &InstData) {
        use Binary::{DivS, DivU, RemS, RemU};
        if let (Op::Binary(DivS | DivU | RemS | RemU), &[_, divisor]) = (inst.op, &inst.args[..])
            && self.source.ty(divisor).scalar == Scalar::B64
            && self.source.constant(divisor).is_none()
        {
            self.remark(Obstacle::Division);
        }
    }

    /// Remarks once on each loop that is not plain vector code, at a test that leaves it.
    pub fn remark_on_loops(&mut self) {
        let (source, cfg, is_serial) = (self.source, self.cfg, self.geometry.width == 1);
        for header in cfg.headers() {
            let test = |block: Block| Some((block, source[block].terminator.selector()?));
            let mut tests = cfg.exiting(source, header).rev().filter_map(test);
            if let Some((block, test)) = tests.find(|&(_, test)| is_serial || self.diverges(test)) {
                let last = source[block].insts.last().map(|&inst| &source[inst]);
                let line = source.inst_of(test).or(last).map_or(0, |inst| inst.line);
                let kind = if is_serial { Obstacle::SerialLoop } else { Obstacle::DivergentLoop };
                self.remark_at(header, line, kind);
            }
        }
    }

    /// Whether a test may diverge for many iterations. One of affine values, as in a grid-stride
    /// loop, diverges only in the last.
    fn diverges(&self, test: Value) -> bool {
        match self.source.expr(test) {
            _ if self.shapes.is_uniform(test) => false,
            Some((Op::Compare(_), args)) => args.iter().any(|&arg| self.rows.affine(arg).is_none()),
            Some((Op::Unary(_) | Op::Binary(_), args)) => {
                let is_comparison =
                    |arg| matches!(self.source.expr(arg), Some((Op::Compare(_), _)));
                let diverges = |&arg: &Value| match is_comparison(arg) {
                    true => self.diverges(arg),
                    false => !self.shapes.is_uniform(arg),
                };
                args.iter().any(diverges)
            }
            _ => true,
        }
    }
}
