//! `call`: inlining, calls to the runtime, and the passing of parameters.
//!
//! An inlined callee's `.param`s are its caller's own variables. Everywhere else, a parameter
//! travels as *words*: the fewest equal pieces of at most 8 bytes that it can be cut into.

use rouge_ir::abi::Status;
use rouge_ir::intrinsic::{External, Library};
use rouge_ir::{Intrinsic, Op, Scalar, Value, Values};
use rouge_ptx::{Function, FunctionId, Operand, Symbol, Type, Variable};

use super::Result;
use super::callee::{Call, Callee, Prototype};
use super::frame::Place;
use super::lowering::Lowering;
use super::operand::{Fit, bits_type, part_size, scalar_for};
use super::syntax::Syntax;

/// The size of each word of a parameter.
fn word_size(size: u64) -> u64 {
    1 << size.trailing_zeros().min(3)
}

/// What holds the words of parameters with these sizes.
pub fn word_types(sizes: &[u64]) -> Vec<Scalar> {
    let words = |&size| vec![scalar_for(word_size(size)); (size / word_size(size)) as usize];
    sizes.iter().flat_map(words).collect()
}

/// A function's results and parameters, as its own body would name them.
pub fn formals(function: &Function) -> (Vec<Operand>, Vec<Operand>) {
    let name = |variables: &[Variable], symbol: fn(u32) -> Symbol| {
        let operand = |(variable, index): (&Variable, u32)| {
            variable.register.map_or(Operand::Symbol(symbol(index), 0), Operand::Register)
        };
        variables.iter().zip(0..).map(operand).collect()
    };
    (name(&function.returns, Symbol::Return), name(&function.params, Symbol::Param))
}

impl Lowering<'_> {
    pub fn call(&mut self, syntax: &mut Syntax) -> Result {
        syntax.take("uni");
        let call = Call::parse(syntax.instruction, self.program.module(), self.frame().body)?;
        match call.callee {
            Callee::Defined(id) if self.info.node(id).outlined => self.call_directly(&call, id),
            Callee::Defined(id) => self.inline(&call, id),
            Callee::Pointer(pointer, ref prototype) => self.call_through(&call, pointer, prototype),
            Callee::External(function) => self.call_external(&call, function),
        }
    }

    fn inline(&mut self, call: &Call, id: FunctionId) -> Result {
        let (caller, callee) = (self.current, self.add_frame(id));
        self.frames[callee].call = self.b.line;
        let function = self.frames[callee].function;
        let (results, params) = formals(function);
        for ((arg, param), variable) in call.args.iter().zip(&params).zip(&function.params) {
            if !self.alias(arg, callee, param, variable.size)? {
                self.pass((caller, arg), (callee, param), variable.size)?;
            }
        }
        let mut copied = Vec::new();
        for ((result, formal), variable) in call.results.iter().zip(&results).zip(&function.returns)
        {
            if !self.alias(result, callee, formal, variable.size)? {
                copied.push((result, formal, variable.size));
            }
        }
        self.b.effect(Op::ContractionBarrier, &[]);
        self.run_frame(callee);
        for (result, formal, size) in copied {
            self.pass((callee, formal), (caller, result), size)?;
        }
        Ok(())
    }

    /// Makes a callee's `.param` another name for its caller's, if both are in memory.
    fn alias(
        &mut self,
        actual: &Operand,
        callee: usize,
        formal: &Operand,
        size: u64,
    ) -> Result<bool> {
        let &Operand::Symbol(formal, _) = formal else { return Ok(false) };
        let Some(place) = self.param_place(actual, size)? else { return Ok(false) };
        self.frames[callee].places.insert(formal, place);
        Ok(true)
    }

    /// Copies a parameter from an operand of one frame to an operand of another.
    fn pass(&mut self, from: (usize, &Operand), to: (usize, &Operand), size: u64) -> Result {
        let words = self.in_frame(from.0, |this| this.read_words(from.1, size))?;
        self.in_frame(to.0, |this| this.write_words(to.1, size, &words))
    }

    fn call_external(&mut self, call: &Call, function: &Function) -> Result {
        let prototype = Prototype::of(function);
        let external = External::decode(&function.name, &prototype.results, &prototype.params)?;
        let mut args = Values::new();
        for (arg, &size) in call.args.iter().zip(&prototype.params) {
            let words = self.read_words(arg, size)?;
            args.extend(self.regroup(&words, word_size(size), external_word_size(size)));
        }
        let words =
            |&size: &u64| vec![scalar_for(external_word_size(size)); size.div_ceil(8) as usize];
        let types: Vec<Scalar> = prototype.results.iter().flat_map(words).collect();
        let never_returns = external.function == Library::AssertFail;
        let mut results = &self.invoke_checked(Intrinsic::External(external), &args, &types)[..];
        for (result, &size) in call.results.iter().zip(&prototype.results) {
            let words = results.split_off(..size.div_ceil(8) as usize).unwrap_or_default();
            let words = self.regroup(words, external_word_size(size), word_size(size));
            self.write_words(result, size, &words[..(size / word_size(size)) as usize])?;
        }
        // Or the code after an assertion would seem divergent, and a loop with one would seem to
        // poll.
        if never_returns {
            self.fault(Status::Trap);
        }
        Ok(())
    }

    /// Reads the words of several parameters.
    pub fn read_all_words(&mut self, operands: &[Operand], sizes: &[u64]) -> Result<Values> {
        let mut words = Values::new();
        for (operand, &size) in operands.iter().zip(sizes) {
            words.extend(self.read_words(operand, size)?);
        }
        Ok(words)
    }

    /// Writes the words of several parameters.
    pub fn write_all_words(
        &mut self,
        operands: &[Operand],
        sizes: &[u64],
        mut words: &[Value],
    ) -> Result {
        operands.iter().zip(sizes).try_for_each(|(operand, &size)| {
            let own = words.split_off(..(size / word_size(size)) as usize).unwrap_or_default();
            self.write_words(operand, size, own)
        })
    }

    fn read_words(&mut self, operand: &Operand, size: u64) -> Result<Values> {
        let word = word_size(size);
        if let Some(place) = self.param_place(operand, size)? {
            let pointer = self.pointer_to(place);
            let load = |at| self.b.load(pointer.plus(at).access(word), pointer.base);
            return Ok((0..size).step_by(word as usize).map(load).collect());
        }
        if self.is_predicate(operand) && size == 1 {
            let pred = self.read(operand, Type::Pred)?;
            return Ok(Values::from_elem(self.b.resize(pred, Scalar::B32), 1));
        }
        let ty = self.element_type(operand, size)?;
        let parts = self.read_parts(operand, ty, self.width_of(operand), Fit::Exact)?;
        Ok(self.regroup(&parts, part_size(ty), word))
    }

    fn write_words(&mut self, operand: &Operand, size: u64, words: &[Value]) -> Result {
        let word = word_size(size);
        if let Some(place) = self.param_place(operand, size)? {
            let pointer = self.pointer_to(place);
            for (&value, index) in words.iter().zip(0..) {
                self.b.store(pointer.plus(index * word).access(word), pointer.base, value);
            }
            return Ok(());
        }
        if self.is_predicate(operand) && size == 1 {
            let pred = self.b.resize(words[0], Scalar::Pred);
            return self.write(operand, Type::Pred, pred);
        }
        let ty = self.element_type(operand, size)?;
        let parts = self.regroup(words, word, part_size(ty));
        self.write_parts(operand, ty, Fit::Exact, &parts)
    }

    /// The place of an operand that is a `.param` variable. A size of zero is an open array's.
    fn param_place(&mut self, operand: &Operand, size: u64) -> Result<Option<Place>> {
        let &Operand::Symbol(symbol, 0) = operand else { return Ok(None) };
        match self.declaration(symbol) {
            Ok(variable) if variable.space != rouge_ptx::Space::Param => Ok(None),
            Ok(Variable { name, size: own, .. }) if size != 0 && *own != size => {
                Err(format!("`{name}` has {own} bytes, where the callee has {size}"))
            }
            Ok(_) => self.place(symbol).map(Some),
            Err(_) => Ok(None),
        }
    }

    /// The type of the elements of a register or a literal that is passed as `size` bytes.
    fn element_type(&self, operand: &Operand, size: u64) -> Result<Type> {
        let width = self.width_of(operand) as u64;
        let element = bits_type(size / width.max(1)).filter(|ty| ty.size() * width == size);
        element.ok_or_else(|| format!("a parameter of {size} bytes needs a .param variable"))
    }
}

/// The runtime takes a parameter as one value for every 8 bytes.
fn external_word_size(size: u64) -> u64 {
    size.next_power_of_two().clamp(word_size(size), 8)
}
