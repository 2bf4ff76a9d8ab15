//! Any function of one byte, as a table.

use super::WORD;
use crate::isa::kernel;
use crate::partition::cost_of_bytes;
use crate::simd::MAX_LANES;
use crate::{Cpu, split_rows};

kernel! {
    fn look_up_part(table: &[u8; 256], from: &[u8], to: &mut [u8]) {
        let size = WORD * V::LANES;
        for (from, to) in from.chunks_exact(size).zip(to.chunks_exact_mut(size)) {
            let mut words = [0.0; MAX_LANES];
            bytemuck::cast_slice_mut(&mut words)[..size].copy_from_slice(from);
            to.copy_from_slice(&bytemuck::cast_slice(&V::read(&words).looked_up(table).lanes())[..size]);
        }
        let done = from.len() - from.len() % size;
        to[done..].iter_mut().zip(&from[done..]).for_each(|(to, &from)| *to = table[usize::from(from)]);
    }
}

/// Writes the table's entry for each byte.
pub fn look_up(cpu: &Cpu, table: &[u8; 256], input: &[u8], output: &mut [u8]) {
    assert_eq!(input.len(), output.len());
    let cost = cost_of_bytes(WORD * input.len());
    split_rows(cpu, output, 1, cost, &|range, part| look_up_part(cpu.isa, table, &input[range], part));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isa;

    #[test]
    fn each_byte_finds_its_entry_beside_any_other() {
        let table = std::array::from_fn(|byte| (byte * 167 + 13) as u8);
        let input = Vec::from_iter((0..=u16::MAX).flat_map(u16::to_le_bytes).chain([255, 0, 128]));
        let wanted = Vec::from_iter(input.iter().map(|&byte| table[usize::from(byte)]));
        for isa in Isa::available() {
            let mut found = vec![0; input.len()];
            look_up_part(isa, &table, &input, &mut found);
            assert!(found == wanted, "{isa:?}");
        }
    }
}
