//! A function's body: scopes, declarations, labels and instructions.
//!
//! A label can be used before it is placed, so a first pass over the tokens numbers the labels
//! of each scope. Every other name is declared before its use.

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Name};
use super::hoist;
use super::lexer::{Kind, Lexer, Token};
use super::scope::{Binding, RegisterRange, Scopes};
use super::variable::{Specifiers, starts_variable};
use crate::error::Excerpt;
use crate::error::Result;
use crate::limits;
use crate::{Body, BranchTargetsId, CallTargetsId, Function, Guard, Instruction, LabelId, Linkage};
use crate::{
    Loc, LocalId, Position, Prototype, PrototypeId, Space, Statement, Symbol, Type, Variable,
};

pub(super) fn body(function: &Function, extent: Position) -> Result<Body> {
    // An error may point at one of the parameters.
    let starts = function.returns.iter().chain(&function.params).map(|it| it.position.start);
    let whole = Position { start: starts.fold(extent.start, u32::min), ..extent };
    function.unit.text.around(whole, |text| parse(function, text, extent))
}

fn parse(function: &Function, text: Excerpt, extent: Position) -> Result<Body> {
    let mut parser = BodyParser {
        cursor: Cursor::new(text, extent),
        scopes: Scopes::new(&function.unit),
        labels: FxHashMap::default(),
        first_file: function.unit.first_file,
        has_params: hoist::has_params_in_body(function.is_kernel, function.dialect().version),
        declared_registers: 0,
        body: Body::default(),
    };
    parser.number_labels(Lexer::new(text, extent), function)?;
    parser.declare_parameters(function)?;
    parser.open_scope()?;
    while parser.scopes.depth() > 0 {
        parser.statement()?;
    }
    Ok(Body { registers: parser.scopes.registers, ..parser.body })
}

struct BodyParser<'a> {
    cursor: Cursor<'a>,
    scopes: Scopes<'a>,
    /// The labels of each scope that is yet to open, by the position of its brace.
    labels: FxHashMap<Position, Vec<(Token<'a>, Binding)>>,
    first_file: u32,
    /// Whether its `.param` variables have been hoisted into the function's parameters.
    has_params: bool,
    declared_registers: u64,
    body: Body,
}

/// Appends an empty item, to be filled in when it is parsed, and returns its index.
fn reserve<T: Default>(table: &mut Vec<T>) -> usize {
    table.push(T::default());
    table.len() - 1
}

impl<'a> BodyParser<'a> {
    fn number_labels(&mut self, mut lexer: Lexer<'a>, function: &Function) -> Result<()> {
        let mut braces = Vec::new();
        let mut previous = None::<Token>;
        for _ in 0..=limits::BODY_TOKENS {
            let Some(token) = lexer.next() else { return Ok(()) };
            match (token.text, previous, braces.last()) {
                ("{", ..) => braces.push(token.position),
                ("}", ..) => _ = braces.pop(),
                (":", Some(name), Some(&brace)) if name.is_name() => {
                    let binding = self.number_label(name.text, lexer.clone().token().text);
                    self.labels.entry(brace).or_default().push((name, binding));
                }
                _ => {}
            }
            previous = Some(token);
        }
        let message = format!("this function has over {} tokens", limits::BODY_TOKENS);
        Err(self.cursor.error(function.position, message))
    }

    fn number_label(&mut self, name: &str, labelled: &str) -> Binding {
        let Body { prototypes, branch_targets, call_targets, labels, .. } = &mut self.body;
        match labelled {
            ".callprototype" => Binding::Prototype(PrototypeId::new(reserve(prototypes))),
            ".branchtargets" => {
                Binding::BranchTargets(BranchTargetsId::new(reserve(branch_targets)))
            }
            ".calltargets" => Binding::CallTargets(CallTargetsId::new(reserve(call_targets))),
            _ => {
                labels.push(name.into());
                Binding::Label(LabelId::new(labels.len() - 1))
            }
        }
    }

    fn declare_parameters(&mut self, function: &'a Function) -> Result<()> {
        let returns = function.returns.iter().zip((0..).map(Symbol::Return));
        let params = function.params.iter().zip((0..).map(Symbol::Param));
        for (param, symbol) in returns.chain(params) {
            let binding = match param.space {
                Space::Reg => self.scopes.add_register(&param.name, param.ty, param.vector_width),
                _ => Binding::Symbol(symbol),
            };
            self.declare(param.token(), binding)?;
        }
        Ok(())
    }

    fn declare(&mut self, name: impl Into<Name<'a>>, binding: Binding) -> Result<()> {
        let name = name.into();
        if self.scopes.declare(name.text.clone(), binding) || name.text == "_" {
            return Ok(());
        }
        Err(self.cursor.reject(name.token(), "is declared twice"))
    }

    fn open_scope(&mut self) -> Result<()> {
        let brace = self.cursor.take().position;
        if self.scopes.depth() == limits::SCOPE_DEPTH {
            return Err(self.cursor.too_deep(brace, limits::SCOPE_DEPTH));
        }
        self.scopes.enter();
        let labels = self.labels.remove(&brace).unwrap_or_default();
        labels.into_iter().try_for_each(|(name, binding)| self.declare(name, binding))
    }

    fn statement(&mut self) -> Result<()> {
        let cursor = &mut self.cursor;
        match (cursor.token.kind, cursor.token.text) {
            (Kind::Word, _) => {
                let word = cursor.take();
                if word.is_name() && cursor.eat(":") {
                    self.label(word)
                } else {
                    self.instruction(None, word)
                }
            }
            (_, "@") => {
                let guard = self.guard()?;
                let opcode = self.cursor.expect_kind(Kind::Word, "an instruction")?;
                self.instruction(Some(guard), opcode)
            }
            (_, "{") => self.open_scope(),
            (_, "}") => {
                self.scopes.leave();
                cursor.expect("}")
            }
            (_, ";") => cursor.expect(";"),
            (_, ".loc") => self.loc(),
            (_, ".pragma") => cursor.pragma().map(drop),
            (_, ".target") => {
                cursor.expect(".target").and_then(|()| cursor.target_words()).map(drop)
            }
            _ => match cursor.linkage() {
                // It has been hoisted.
                _ if cursor.is_at(".func") => cursor.header().map(drop),
                linkage if starts_variable(cursor.token.text) => self.declaration(linkage),
                _ => Err(cursor.expected("an instruction, a label or a declaration")),
            },
        }
    }

    fn declaration(&mut self, linkage: Linkage) -> Result<()> {
        let specifiers = self.cursor.specifiers(linkage)?;
        if specifiers.space != Space::Reg {
            let variables = self.cursor.declarators(specifiers)?;
            return variables.into_iter().try_for_each(|(variable, _)| self.local(variable));
        }
        loop {
            let name = self.cursor.name()?;
            self.register(specifiers, name)?;
            if !self.cursor.eat(",") {
                return self.cursor.expect(";");
            }
        }
    }

    fn register(&mut self, specifiers: Specifiers, name: Token<'a>) -> Result<()> {
        let Specifiers { ty, vector_width, .. } = specifiers;
        if !self.cursor.eat("<") {
            let binding = self.scopes.add_register(name.text, ty, vector_width);
            return self.declare(name, binding);
        }
        let range = RegisterRange { count: self.cursor.count()?, ty, vector_width };
        self.declared_registers += u64::from(range.count);
        if self.declared_registers > limits::REGISTERS {
            let message = format!("this function declares over {} registers", limits::REGISTERS);
            return Err(self.cursor.error(name.position, message));
        }
        if !self.scopes.declare_range(name.text, range) {
            return Err(self.cursor.reject(name, "is declared twice"));
        }
        self.cursor.expect(">")
    }

    fn local(&mut self, variable: Variable) -> Result<()> {
        let name = Name { text: variable.name.clone().into(), position: variable.position };
        let binding = match variable.space {
            Space::Param if self.has_params => return Ok(()),
            Space::Global | Space::Const => {
                let misplaced = || self.cursor.reject(name.token(), "cannot be declared here");
                self.scopes.lookup(&hoist::key(&variable)).ok_or_else(misplaced)?
            }
            _ => {
                self.body.locals.push(variable);
                Binding::Symbol(Symbol::Local(LocalId::new(self.body.locals.len() - 1)))
            }
        };
        self.declare(name, binding)
    }

    /// Reads what follows `name:`.
    fn label(&mut self, name: Token<'a>) -> Result<()> {
        match self.scopes.lookup(name.text) {
            Some(Binding::Label(id)) => self.body.statements.push(Statement::Label(id)),
            Some(Binding::Prototype(id)) => {
                self.body.prototypes[id.index()] = self.cursor.prototype()?;
            }
            Some(Binding::BranchTargets(id)) => {
                self.body.branch_targets[id.index()] =
                    self.targets("is not a label", |binding| match binding {
                        Binding::Label(label) => Some(label),
                        _ => None,
                    })?;
            }
            Some(Binding::CallTargets(id)) => {
                self.body.call_targets[id.index()] =
                    self.targets("is not a function", |binding| match binding {
                        Binding::Symbol(Symbol::Function(function)) => Some(function),
                        _ => None,
                    })?;
            }
            _ => return Err(self.cursor.reject(name, "cannot be a label")),
        }
        Ok(())
    }

    /// Reads a `.branchtargets` or `.calltargets` list.
    fn targets<T>(&mut self, complaint: &str, pick: fn(Binding) -> Option<T>) -> Result<Vec<T>> {
        self.cursor.take();
        let names = self.cursor.list_until(";", Cursor::names)?;
        let target = |name: &Name| {
            let target = self.scopes.lookup(&name.text).and_then(pick);
            target.ok_or_else(|| self.cursor.reject(name.token(), complaint))
        };
        names.iter().flatten().map(target).collect()
    }

    /// `.loc file line column`, and perhaps where that was inlined.
    fn loc(&mut self) -> Result<()> {
        let cursor = &mut self.cursor;
        cursor.take();
        let (at, mut inlined_at, mut function_name) = (cursor.place(self.first_file)?, None, None);
        while cursor.eat(",") {
            if cursor.eat("inlined_at") {
                inlined_at = Some(cursor.place(self.first_file)?);
            } else {
                cursor.expect("function_name")?;
                let label = cursor.eat_kind(Kind::Dotted).map_or_else(|| cursor.name(), Ok)?;
                cursor.offset()?;
                function_name = Some(cursor.since(label.position));
            }
        }
        self.body.statements.push(Statement::Loc { at, inlined_at, function_name });
        Ok(())
    }

    fn guard(&mut self) -> Result<Guard> {
        self.cursor.take();
        let negated = self.cursor.eat("!");
        let name = self.cursor.name()?;
        match self.scopes.resolve(name.text) {
            Some(Binding::Register(register))
                if self.scopes.registers[register.index()].ty == Type::Pred =>
            {
                Ok(Guard { register, negated })
            }
            _ => Err(self.cursor.reject(name, "is not a predicate register")),
        }
    }

    fn instruction(&mut self, guard: Option<Guard>, opcode: Token<'a>) -> Result<()> {
        let BodyParser { cursor, scopes, body, .. } = self;
        let mnemonic = cursor.with_modifiers(opcode);
        let position = cursor.since(opcode.position);
        // Only in a call does a parenthesis open a list, and not an expression.
        let is_call = opcode.text == "call";
        let operands = cursor.list_until(";", |cursor| {
            if is_call && cursor.is_at("(") { scopes.list(cursor) } else { scopes.operand(cursor) }
        })?;
        let instruction = Instruction { guard, mnemonic, operands, position };
        body.statements.push(Statement::Instruction(instruction));
        Ok(())
    }
}

impl Cursor<'_> {
    /// A word that was just taken, joined with the dotted words that follow it.
    pub(super) fn with_modifiers(&mut self, word: Token) -> Box<str> {
        let mut text = String::with_capacity(32);
        text.push_str(word.text);
        while let Some(modifier) = self.eat_kind(Kind::Dotted) {
            text.push_str(modifier.text);
            if modifier.text == ".const" {
                self.skip_bank();
            }
        }
        text.into()
    }

    fn place(&mut self, first_file: u32) -> Result<Loc> {
        let file = first_file.wrapping_add(self.count()?);
        Ok(Loc { file, line: self.count()?, column: self.count()? })
    }

    /// `.callprototype (returns) _ (params);`
    fn prototype(&mut self) -> Result<Prototype> {
        self.take();
        let returns = self.parameters()?;
        self.expect("_")?;
        let params = self.parameters()?;
        self.tuning()?;
        self.expect(";").map(|()| Prototype { returns, params })
    }
}
