//! Copies the entries that a debug build has in its PTX, with addresses and locations in the
//! puppets' terms.

use gimli::write::{
    self, Address, AttributeValue as Value, Location, LocationList, RangeList, UnitEntryId,
};
use gimli::*;
use rouge_ptx::{DebugSections, FunctionId};
use rustc_hash::FxHashMap;

use super::location::{self, Bytes};
use super::unit::Unit;
use crate::script::Puppet;

struct Converter<'a, 'u> {
    to: &'a mut Unit<'u>,
    text: &'u DebugSections,
    dwarf: &'a Dwarf<Bytes<'u>>,
    /// The puppet and the place of each label of the text's functions.
    labels: FxHashMap<&'u str, (&'u Puppet, u64)>,
    /// The copy of each entry, by its offset in the section.
    copies: FxHashMap<usize, UnitEntryId>,
}

type Entry<'u> = DebuggingInformationEntry<Bytes<'u>>;

pub fn text(to: &mut Unit, index: usize) -> Result<()> {
    let (text, puppets) =
        (&to.script.texts[index], to.script.puppets.iter().filter(|it| it.text == index));
    let dwarf = Dwarf::load(|id| Result::Ok(Bytes::new(text.section(id.name()), LittleEndian)))?;
    let labels = puppets.flat_map(|it| {
        it.labels.iter().map(move |(name, &step)| (&**name, (it, it.boundary(step))))
    });
    let mut converter = Converter {
        labels: labels.collect(),
        to,
        text,
        dwarf: &dwarf,
        copies: FxHashMap::default(),
    };
    let (mut headers, mut units) = (dwarf.units(), Vec::new());
    while let Some(header) = headers.next()? {
        // Its table of lines is the assembler's to make, so `Dwarf::unit` would fail.
        let abbreviations = dwarf.abbreviations(&header)?;
        let entries = converter.add_entries(&header, &abbreviations)?;
        units.push((header, entries));
    }
    for (header, entries) in &units {
        for (entry, copy, function) in entries {
            for attribute in entry.attrs() {
                if let Some(value) = converter.value(header, *function, attribute) {
                    converter.to.dwarf.unit.get_mut(*copy).set(attribute.name(), value);
                }
            }
        }
    }
    Ok(())
}

impl<'u> Converter<'_, 'u> {
    /// Copies a unit's tree with no attributes, and gives each entry with its copy and its
    /// function.
    fn add_entries(
        &mut self,
        header: &UnitHeader<Bytes<'u>>,
        abbreviations: &Abbreviations,
    ) -> Result<Vec<(Entry<'u>, UnitEntryId, Option<FunctionId>)>> {
        let (mut cursor, mut all) = (header.entries(abbreviations), Vec::new());
        let mut parents = vec![(self.to.dwarf.unit.root(), None)];
        while let Some(entry) = cursor.next_dfs()? {
            let Ok(depth @ 1..) = usize::try_from(entry.depth()) else { continue };
            parents.truncate(depth);
            let (parent, mut function) = parents[parents.len() - 1];
            let copy = self.to.dwarf.unit.add(parent, entry.tag());
            if entry.tag() == DW_TAG_subprogram
                && let Some(AttributeValue::Addr(start)) = entry.attr_value(DW_AT_low_pc)
            {
                function = self.label(start).map(|(puppet, _)| puppet.id);
                self.to.described.extend(function);
                // `finish` would look for such a result where a puppet does not leave it.
                if function
                    .is_some_and(|id| self.to.module[id].returns.iter().any(|it| it.size > 8))
                {
                    self.to
                        .dwarf
                        .unit
                        .get_mut(copy)
                        .set(DW_AT_calling_convention, Value::CallingConvention(DW_CC_nocall));
                }
            }
            self.copies.insert(header.offset().0 + entry.offset().0, copy);
            parents.push((copy, function));
            all.push((entry.clone(), copy, function));
        }
        Ok(all)
    }

    fn label(&self, address: u64) -> Option<(&'u Puppet, u64)> {
        self.labels.get(self.text.name_of(address)?.0).copied()
    }

    /// The part of the code between two labels, from the start of the unit.
    fn between(&self, begin: u64, end: u64) -> Option<(u64, u64)> {
        let [begin, end] = [begin, end].map(|it| Some(self.to.relative(self.label(it)?.1)));
        begin.zip(end).filter(|(begin, end)| begin < end)
    }

    fn value(
        &mut self,
        header: &UnitHeader<Bytes<'u>>,
        function: Option<FunctionId>,
        attribute: &Attribute<Bytes<'u>>,
    ) -> Option<Value> {
        use AttributeValue as Read;
        let (text, encoding) = (self.text, header.encoding());
        let copy = |offset| self.copies.get(&offset).map(|&it| Value::UnitRef(it));
        Some(match (attribute.value(), attribute.raw_value()) {
            _ if [DW_AT_address_class, DW_AT_frame_base, DW_AT_sibling]
                .contains(&attribute.name()) =>
            {
                return None;
            }
            (Read::Addr(label), _) => {
                Value::Address(Address::Constant(self.to.at.code + self.label(label)?.1))
            }
            (Read::FileIndex(number), _) => {
                Value::FileIndex(Some(*self.to.files.get(&text.file(number)?)?))
            }
            (Read::UnitRef(offset), _) => copy(header.offset().0 + offset.0)?,
            (Read::DebugInfoRef(offset), _) => copy(offset.0)?,
            (Read::Exprloc(from), _) => {
                Value::Exprloc(location::convert(self.to, text, function, from.0)?)
            }
            (Read::LocationListsRef(offset), _) => {
                let (mut list, mut all) =
                    (self.dwarf.locations.raw_locations(offset, encoding).ok()?, Vec::new());
                while let Ok(Some(RawLocListEntry::AddressOrOffsetPair { begin, end, data })) =
                    list.next()
                {
                    let found = self
                        .between(begin, end)
                        .zip(location::convert(self.to, text, function, data.0));
                    all.extend(found.map(|((begin, end), data)| Location::OffsetPair {
                        begin,
                        end,
                        data,
                    }));
                }
                Value::LocationListRef(self.to.dwarf.unit.locations.add(LocationList(all)))
            }
            (Read::RangeListsRef(offset), _) => {
                let (mut list, mut all) = (
                    self.dwarf.ranges.raw_ranges(RangeListsOffset(offset.0), encoding).ok()?,
                    Vec::new(),
                );
                while let Ok(Some(RawRngListEntry::AddressOrOffsetPair { begin, end })) =
                    list.next()
                {
                    all.extend(
                        self.between(begin, end)
                            .map(|(begin, end)| write::Range::OffsetPair { begin, end }),
                    );
                }
                Value::RangeListRef(self.to.dwarf.unit.ranges.add(RangeList(all)))
            }
            (_, Read::DebugStrRef(offset)) => {
                Value::String(self.dwarf.string(offset).ok()?.to_vec())
            }
            (_, Read::String(bytes)) => Value::String(bytes.to_vec()),
            (_, Read::Block(bytes)) => Value::Block(bytes.to_vec()),
            (_, Read::Flag(flag)) => Value::Flag(flag),
            (_, Read::Sdata(number)) => Value::Sdata(number),
            (_, raw) => Value::Udata(raw.udata_value()?),
        })
    }
}
